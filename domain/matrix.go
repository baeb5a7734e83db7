package domain

import (
	"context"
	"errors"
	"math"

	gonum "gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/mat"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/blas"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// Throughout the package, samples and directions are the rows of their matrices.

var impl blas.Implementation

func transposed(a *tensor.Tensor) *tensor.Tensor { return a.Permute(1, 0) }

func row(a *tensor.Tensor, i int) []float32 { return a.Data()[i*a.Dim(1):][:a.Dim(1)] }

func length(v []float32) float32 { return float32(math.Sqrt(float64(impl.Sdot(len(v), v, 1, v, 1)))) }

// dots sets dst to a·bᵀ.
func dots(dst, a, b *tensor.Tensor) {
	m, n, k := a.Dim(0), b.Dim(0), a.Dim(1)
	impl.Sgemm(gonum.NoTrans, gonum.Trans, m, n, k, 1, a.Data(), k, b.Data(), k, 0, dst.Data(), n)
}

// addProduct adds alpha·a·b to dst.
func addProduct(dst *tensor.Tensor, alpha float32, a, b *tensor.Tensor) {
	m, n, k := a.Dim(0), b.Dim(1), a.Dim(1)
	impl.Sgemm(gonum.NoTrans, gonum.NoTrans, m, n, k, alpha, a.Data(), k, b.Data(), n, 1, dst.Data(), n)
}

// addScaled adds alpha·x to dst.
func addScaled(dst *tensor.Tensor, alpha float32, x *tensor.Tensor) {
	impl.Saxpy(x.Len(), alpha, x.Data(), 1, dst.Data(), 1)
}

// blockRows is how many rows are worked on at a time: enough to fill GEMM's tiles, and
// few enough that they are still in cache for their next use.
const blockRows = 256

// blocks cuts matrices into views of up to blockRows rows.
func blocks(matrices ...*tensor.Tensor) (views []*tensor.Tensor) {
	for _, x := range matrices {
		for i := 0; i < x.Dim(0); i += blockRows {
			views = append(views, x.Slice(0, i, min(i+blockRows, x.Dim(0))))
		}
	}
	return views
}

func countRows(matrices []*tensor.Tensor) (n int) {
	for _, x := range matrices {
		n += x.Dim(0)
	}
	return n
}

// eachBlock gives use m's result for one block of x after another, and its first row.
func eachBlock(ctx context.Context, m layers.Module, x *tensor.Tensor, use func(first int, y autograd.Value)) error {
	tape := autograd.NewTape()
	tape.NoGrad = true
	for i, block := range blocks(x) {
		if err := ctx.Err(); err != nil {
			return err
		}
		tape.Reset()
		use(i*blockRows, m.Forward(tape.Input(block), false))
	}
	return nil
}

// apply returns m's result for the rows of x, with no temporary as large as x.
func apply(ctx context.Context, m layers.Module, x *tensor.Tensor) (out *tensor.Tensor, err error) {
	err = eachBlock(ctx, m, x, func(first int, y autograd.Value) {
		if first == 0 {
			out = tensor.New(x.Dim(0), y.Dim(1))
		}
		y.CopyTo(out.Slice(0, first, first+y.Dim(0)))
	})
	return out, err
}

func widened(a *tensor.Tensor) []float64 {
	wide := make([]float64, a.Len())
	for i, v := range a.Data() {
		wide[i] = float64(v)
	}
	return wide
}

// eigen decomposes a small symmetric matrix, largest value first.
func eigen(a *tensor.Tensor) (values []float64, vectors *tensor.Tensor, err error) {
	n := a.Dim(0)
	var e mat.EigenSym
	if !e.Factorize(mat.NewSymDense(n, widened(a)), true) {
		return nil, nil, errors.New("domain: an eigen-decomposition failed")
	}
	values, vectors = make([]float64, n), tensor.New(n, n)
	columns := e.RawQ()
	for j, v := range e.RawValues() {
		values[n-1-j] = v
		vector := row(vectors, n-1-j)
		for i := range vector {
			vector[i] = float32(columns.At(i, j))
		}
	}
	return values, vectors, nil
}
