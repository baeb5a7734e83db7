package blas

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// Implementation is gonum's BLAS with five float32 routines replaced. Matrices
// are row-major. It is safe for concurrent use.
//
// Calls that are empty or invalid go to gonum, so they panic with its messages.
// So do Sdot, Saxpy and Sscal on scattered elements, which no vector can load.
// So does the arithmetic on the generic tier, where gonum's own assembly is faster than Go.
type Implementation struct{ gonum.Implementation }

var _ blas.Float32 = Implementation{}

// Sgemm sets the m×n matrix c to alpha*a*b + beta*c, with a and b transposed as
// tA and tB say. With beta 0, c is not read.
func (impl Implementation) Sgemm(tA, tB blas.Transpose, m, n, k int, alpha float32, a []float32, lda int, b []float32, ldb int, beta float32, c []float32, ldc int) {
	left, okA := matrix(tA, m, k, a, lda)
	right, okB := matrix(tB, k, n, b, ldb)
	if !vectors() && alpha != 0 || !okA || !okB || !holds(c, m, n, ldc) {
		impl.Implementation.Sgemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
		return
	}
	r := parallel.Get()
	kernel.Gemm(r, m, n, k, alpha, left, right, beta, c, ldc)
	parallel.Put(r)
}

// Sgemv sets y to alpha*a*x + beta*y, with the m×n matrix a transposed as tA
// says. With beta 0, y is not read.
func (impl Implementation) Sgemv(tA blas.Transpose, m, n int, alpha float32, a []float32, lda int, x []float32, incX int, beta float32, y []float32, incY int) {
	rows, cols := m, n
	if tA != blas.NoTrans {
		rows, cols = n, m
	}
	op, ok := matrix(tA, rows, cols, a, lda)
	if !ok || !holds(x, cols, 1, max(incX, -incX)) || !holds(y, rows, 1, max(incY, -incY)) {
		impl.Implementation.Sgemv(tA, m, n, alpha, a, lda, x, incX, beta, y, incY)
		return
	}
	if !vectors() {
		// With beta 0, gonum would clear whatever follows y too.
		impl.Implementation.Sgemv(tA, m, n, alpha, a, lda, x, incX, beta, y[:(rows-1)*max(incY, -incY)+1], incY)
		return
	}
	r := parallel.Get()
	mark := r.Mark()
	dense := func(v []float32, n, inc int) []float32 {
		if inc == 1 {
			return v
		}
		gathered := r.Floats(n)
		impl.Scopy(n, v, inc, gathered, 1)
		return gathered
	}
	column, result := kernel.Matrix{Data: dense(x, cols, incX), RowStride: 1, ColStride: 1}, dense(y, rows, incY)
	kernel.Gemm(r, rows, 1, cols, alpha, op, column, beta, result, 1)
	if incY != 1 {
		impl.Scopy(rows, result, 1, y, incY)
	}
	r.Release(mark)
	parallel.Put(r)
}

// Sdot returns the sum of x*y.
func (impl Implementation) Sdot(n int, x []float32, incX int, y []float32, incY int) float32 {
	if !vectors() || !adjacent(n, x, incX, y, incY) {
		return impl.Implementation.Sdot(n, x, incX, y, incY)
	}
	return simd.Dot(x[:n], y[:n])
}

// Saxpy adds alpha*x to y.
func (impl Implementation) Saxpy(n int, alpha float32, x []float32, incX int, y []float32, incY int) {
	if !vectors() || alpha == 0 || !adjacent(n, x, incX, y, incY) {
		impl.Implementation.Saxpy(n, alpha, x, incX, y, incY)
		return
	}
	simd.Axpy(alpha, x[:n], y[:n])
}

// Sscal multiplies x by alpha. It does nothing if incX is negative.
func (impl Implementation) Sscal(n int, alpha float32, x []float32, incX int) {
	if !vectors() || alpha == 0 || !adjacent(n, x, incX, x, 1) {
		impl.Implementation.Sscal(n, alpha, x, incX)
		return
	}
	simd.Affine(x[:n], x[:n], alpha, negativeZero)
}

func vectors() bool { return simd.Tier() != "generic" }

// Adding negativeZero changes nothing, not even the sign of a zero.
var negativeZero = float32(math.Copysign(0, -1))

// matrix returns an operand that is rows×cols once t is applied, if it is valid and not empty.
func matrix(t blas.Transpose, rows, cols int, data []float32, ld int) (a kernel.Matrix, ok bool) {
	switch t {
	case blas.NoTrans:
		return kernel.Matrix{Data: data, RowStride: ld, ColStride: 1}, holds(data, rows, cols, ld)
	case blas.Trans, blas.ConjTrans:
		return kernel.Matrix{Data: data, RowStride: 1, ColStride: ld}, holds(data, cols, rows, ld)
	}
	return a, false
}

// holds reports whether data has that many rows, ld apart, and they are not empty.
// The kernels count strides in bytes, which a larger ld could overflow.
func holds(data []float32, rows, cols, ld int) bool {
	return rows > 0 && cols > 0 && ld >= cols && ld <= math.MaxInt32 && len(data) >= cols && (len(data)-cols)/ld >= rows-1
}

// adjacent reports whether the increments pair the first n elements of x and y one to one.
func adjacent(n int, x []float32, incX int, y []float32, incY int) bool {
	return incX == incY && (incX == 1 || incX == -1) && 0 < n && n <= min(len(x), len(y))
}
