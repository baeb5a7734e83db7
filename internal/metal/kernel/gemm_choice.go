package kernel

import "github.com/quern/quern/internal/simd"

// A product's method is chosen by estimates of its cycles. They follow from its shape and the
// tier alone, since the method decides the order of a sum.

// dotRows is the most rows of a that dot products take.
const dotRows = 16

// flipped returns the product that gives c's transpose, and whether that is the faster way to c:
// the columns are what fills a vector, and only b must be rearranged to suit.
func (g *gemm) flipped() (gemm, bool) {
	f := gemm{m: g.n, n: g.m, k: g.k, alpha: g.alpha, a: g.b.transposed(), b: g.a.transposed(), ldc: g.m}
	return f, f.cycles()+2*transposeCycles(min(g.m, g.n))*float64(max(g.m, g.n)) < g.cycles()
}

// transposeCycles is the time for each element of the longer side.
func transposeCycles(shorter int) float64 {
	if shorter == 1 {
		return 0.2
	}
	return 0.35 * max(float64(shorter), 4)
}

func (g *gemm) cycles() float64 {
	switch {
	case g.byDots():
		return g.dotCycles()
	case g.byAxpys():
		return float64(g.k) * (0.7*float64(g.n)/float64(simd.Lanes()) + 3)
	}
	return g.tileCycles()
}

func (g *gemm) dotCycles() float64 {
	m, n, k := float64(g.m), float64(g.n), float64(g.k)
	perVector, perSum := 0.7, 10.0
	if g.m > 1 { // a small tile waits on its loads
		perVector, perSum = 0.3+0.7/min(m, 4)+0.7/min(n, 4), 6
	} else if g.k <= simd.Lanes() && g.n >= simd.Lanes() { // many rows are summed at once
		perSum = 0.8
	}
	cycles := m * n * (perVector*float64(simd.Padded(g.k)/simd.Lanes()) + perSum)
	if g.a.ColStride != 1 {
		cycles += transposeCycles(g.m) * k
	}
	return cycles
}

func (g *gemm) tileCycles() float64 {
	m, n, vectors := float64(g.m), float64(g.n), float64(simd.Padded(g.n)/simd.Lanes())
	perTerm := max(m, 3) * vectors / 2
	if vectors == 1 {
		perTerm *= 1.2
	}
	if g.m > 1 {
		perTerm = max(perTerm, 4) // each sum waits on its last term
	}
	switch {
	case g.b.ColStride != 1 && g.n < 8: // too few for a square
		perTerm += 1 + n
	case g.b.ColStride != 1:
		perTerm += n * transposeCycles(g.k) / float64(max(g.k, 1))
	case g.m > fewRows:
		perTerm += 0.15 * n
	}
	if g.a.ColStride != 1 && g.n > 2*simd.Panel() {
		perTerm += 0.35 * m
	}
	return perTerm*float64(g.k) + m*(vectors+5)
}

func (g *gemm) byDots() bool {
	return g.m <= dotRows && g.b.RowStride == 1 && g.before == nil && !g.narrow && g.dotCycles() < g.tileCycles()
}

func (g *gemm) byAxpys() bool { return g.m == 1 && g.b.ColStride == 1 && g.n >= 32 && g.before == nil }
