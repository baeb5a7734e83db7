package kernel

import (
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A Matrix has element (i, j) at Data[i*RowStride+j*ColStride]. Neither stride
// is negative.
type Matrix struct {
	Data                 []float32
	RowStride, ColStride int
}

func (a Matrix) transposed() Matrix { return Matrix{a.Data, a.ColStride, a.RowStride} }

func (a Matrix) from(i, j int) Matrix {
	a.Data = a.Data[i*a.RowStride+j*a.ColStride:]
	return a
}

// following returns the memory of so many rows from the first, as far as there is any.
func (a Matrix) following(first, rows int) []float32 {
	return a.Data[min(first*a.RowStride, len(a.Data)):min((first+rows)*a.RowStride, len(a.Data))]
}

// copyTo stores a's first rows×cols in row-major order.
func (a Matrix) copyTo(dst []float32, stride, rows, cols int) {
	switch {
	case a.ColStride == 1:
		simd.CopyRows(dst, stride, a.Data, a.RowStride, rows, cols)
	case a.RowStride == 1:
		simd.Transpose(dst, stride, a.Data, a.ColStride, cols, rows)
	default:
		for i := range rows {
			for j := range cols {
				dst[i*stride+j] = a.Data[i*a.RowStride+j*a.ColStride]
			}
		}
	}
}

// Gemm sets the m×n matrix c to alpha*a*b + beta*c. With beta 0, c is not read.
func Gemm(r *parallel.Runner, m, n, k int, alpha float32, a, b Matrix, beta float32, c []float32, ldc int) {
	Float32.Gemm(r, m, n, k, alpha, a, b, beta, c, ldc)
}

// Gemm is the function Gemm in this precision.
func (p Precision) Gemm(r *parallel.Runner, m, n, k int, alpha float32, a, b Matrix, beta float32, c []float32, ldc int) {
	if m == 0 || n == 0 {
		return
	}
	g := gemm{m: m, n: n, k: k, alpha: alpha, a: a, b: b, c: c, ldc: ldc, ep: adding(c, beta != 0)}
	if alpha == 0 {
		g.k = 0
	}
	if beta != 0 && beta != 1 {
		for i := range m {
			row := c[i*ldc:][:n]
			simd.Affine(row, row, beta, 0)
		}
	}
	g.runIn(r, p)
}

// Linear sets the m×n matrix y to x*wᵀ, finished with ep.
func (p Precision) Linear(r *parallel.Runner, m, n, k int, x, w, y []float32, ep Epilogue) {
	if m > 0 && n > 0 {
		g := gemm{m: m, n: n, k: k, alpha: 1, a: Matrix{x, k, 1}, b: Matrix{w, 1, k}, c: y, ldc: n, ep: ep}
		g.runIn(r, p)
	}
}

// gemm is c = ep(alpha*a*b).
type gemm struct {
	m, n, k  int
	alpha    float32
	a, b     Matrix
	c        []float32
	ldc      int
	ep       Epilogue
	narrow   bool      // in 16 bits
	balance  balance   // or none
	before   *Prologue // if not nil, it normalises the columns of b, which is row-major
	firstCol int       // of those
}

func (g *gemm) runIn(r *parallel.Runner, p Precision) {
	defer r.Release(r.Mark())
	if g.narrow = p.narrows(g.m, g.n, g.k) && g.a.dense() && g.b.dense(); g.narrow {
		g.balance = balance{r.Floats(g.k), r.Floats(g.k)}
		measure(r, g.balance.left, g.b, g.n)
		g.balance.complete()
	}
	g.run(r)
}

func (g *gemm) run(r *parallel.Runner) {
	defer r.Release(r.Mark())
	flipped, flips := g.flipped()
	switch {
	case g.k == 0:
		zeros := r.Floats(g.n)
		for i := range g.m {
			clear(zeros)
			g.finishRow(i, 0, zeros)
		}
	case !flips || g.narrow || g.before != nil:
		g.multiply(r)
	case g.n == 1 && g.ldc == 1 && g.ep.Bias == nil: // c is its own transpose
		flipped.c, flipped.ep = g.c, g.ep
		flipped.multiply(r)
	default:
		flipped.c = r.Floats(g.m * g.n)
		flipped.multiply(r)
		sums := flipped.c
		if g.ldc == g.n && g.ep.Add == nil && g.ep.Bias == nil && !g.ep.Clamp.On {
			Transpose(r, 1, g.n, g.m, sums, g.c)
			return
		}
		if g.m > 1 && g.n > 1 {
			sums = r.Floats(g.m * g.n)
			Transpose(r, 1, g.n, g.m, flipped.c, sums)
		}
		g.finishRows(sums)
	}
}

func (g *gemm) finishRow(i, j int, sums []float32) {
	at := i*g.ldc + j
	finish(g.c[at:], sums, shifted(g.ep, at, j))
}

func (g *gemm) finishRows(sums []float32) {
	if g.ldc == g.n && g.ep.Bias == nil {
		g.finishRow(0, 0, sums)
		return
	}
	for i := range g.m {
		g.finishRow(i, 0, sums[i*g.n:][:g.n])
	}
}

func (g *gemm) multiply(r *parallel.Runner) {
	dots := g.byDots()
	if (dots || g.byAxpys()) && g.a.ColStride != 1 {
		rows := r.Floats(g.m * g.k)
		g.a.copyTo(rows, g.k, g.m, g.k)
		g.a = Matrix{rows, g.k, 1}
	}
	switch parts := sumParts(times(g.m, g.n, g.k), g.k/1024); {
	case dots, g.byAxpys() && (g.n > 256 || parts == 1):
		parts = g.gemvParts(r)
		parallel.For(r, parts, gemv{*g, parts, dots})
	case parts > 1 && g.m <= 128*128/g.n:
		job := deep{*g, parts, r.Floats(parts * g.m * g.n)}
		parallel.For(r, parts, job)
		size := g.m * g.n
		simd.Grid{Rows: parts - 1, Cols: size, Stride: size}.Sums(job.partial[size:], job.partial)
		g.finishRows(job.partial[:size])
	default:
		g.blocked(r)
	}
}
