package domain

import (
	"context"
	"math"

	gonum "gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"

	"github.com/quern/quern/tensor"
)

// root returns a Y with YᵀY = XᵀX for the stacked rows X, and no more rows than X has
// rows or columns: X itself, or a Cholesky factor.
func root(ctx context.Context, source, target *tensor.Tensor) (*tensor.Tensor, error) {
	if source.Dim(0)+target.Dim(0) <= source.Dim(1) {
		return tensor.Concat(0, source, target), nil
	}
	ofSource, err := overlaps(ctx, transposed(source))
	if err != nil {
		return nil, err
	}
	ofTarget, err := overlaps(ctx, transposed(target))
	if err != nil {
		return nil, err
	}
	return cholesky(ctx, ofSource.Add(ofTarget))
}

// overlaps returns a·aᵀ, a block at a time so that it can be cancelled.
func overlaps(ctx context.Context, a *tensor.Tensor) (*tensor.Tensor, error) {
	var parts []*tensor.Tensor
	for _, block := range blocks(a) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		parts = append(parts, block.MatMul(transposed(a)))
	}
	return tensor.Concat(0, parts...), nil
}

// cholesky returns a Y with YᵀY = g, and as many rows as g's rank. It is blocked and pivoted
// as LAPACK's dpstrf is, which cannot be cancelled and takes seconds on wide features.
func cholesky(ctx context.Context, g *tensor.Tensor) (*tensor.Tensor, error) {
	const panel = 64
	n, a, blas := g.Dim(0), widened(g), blas64.Implementation()
	negligible := 1e-5 * float64(g.Max().At())
	columns, left := make([]int, n), make([]float64, n) // of g, and what is left of its diagonal
	for j := range n {
		columns[j], left[j] = j, a[j*n+j]
	}

	// The upper triangle of a turns into the factor. Rows below first wait for a whole panel.
	rank, first := 0, 0
	for j := range n {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		p := j + floats.MaxIdx(left[j:])
		if left[p] <= negligible {
			break
		}
		if j-first == panel {
			blas.Dsyrk(gonum.Upper, gonum.Trans, n-j, panel, -1, a[first*n+j:], n, 1, a[j*n+j:], n)
			first = j
		}
		if p != j {
			columns[j], columns[p], left[j], left[p] = columns[p], columns[j], left[p], left[j]
			blas.Dswap(j, a[j:], n, a[p:], n)
			blas.Dswap(p-j-1, a[j*n+j+1:], 1, a[(j+1)*n+p:], n)
			blas.Dswap(n-p-1, a[j*n+p+1:], 1, a[p*n+p+1:], 1)
		}
		a[j*n+j] = math.Sqrt(left[j])
		rest := a[j*n+j+1 : (j+1)*n]
		blas.Dgemv(gonum.Trans, j-first, len(rest), -1, a[first*n+j+1:], n, a[first*n+j:], n, 1, rest, 1)
		floats.Scale(1/a[j*n+j], rest)
		for i, v := range rest {
			left[j+1+i] -= v * v
		}
		rank++
	}

	y := tensor.New(rank, n)
	for i := range rank {
		to := row(y, i)
		for j := i; j < n; j++ {
			to[columns[j]] = float32(a[i*n+j])
		}
	}
	return y, nil
}
