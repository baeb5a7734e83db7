package domain

import (
	"context"
	"math"
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/internal/work/meta"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// jda returns s in the projection of Joint Distribution Adaptation with a linear kernel.
//
// With X the rows of both domains and any Y for which YᵀY = XᵀX, the features F = XYᵀ
// stand in for the kernel XXᵀ. A round wants the top solutions of B·a = θ·S·a, where B is
// the scatter of F, and S is λI plus a rank of at most one more than the classes. So Y is
// found once, S^(-1/2) is two thin products, and each round's search starts from the last.
func (s *space) jda(ctx context.Context, c Config) (*space, error) {
	y, err := root(ctx, s.source, s.target)
	if err != nil {
		return nil, err
	}
	// Y·XᵀX·Yᵀ is the square of YYᵀ. In float32 it must stay a product of two.
	gram, err := overlaps(ctx, y)
	if err != nil {
		return nil, err
	}
	n := float32(s.source.Dim(0) + s.target.Dim(0))
	mean := meanRow(s.source, s.target).MatMul(transposed(y))
	search := newSubspace(c.Dimensions, y.Dim(0))

	var guesses []int
	for round := 1; ; round++ {
		whiten, err := s.whitener(y, guesses, c.Lambda)
		if err != nil {
			return nil, err
		}
		_, vectors, err := search.solve(ctx, func(dst, v *tensor.Tensor) {
			a := v.Clone()
			whiten(a)
			dots(dst, a.MatMul(gram), gram)
			addProduct(dst, -n, a.MatMul(transposed(mean)), mean)
			whiten(dst)
		})
		if err != nil {
			return nil, err
		}
		a := vectors.Clone()
		whiten(a)
		if a, err = apply(ctx, layers.UnitLength{}, a); err != nil {
			return nil, err
		}
		projected, err := s.then(ctx, &layers.Linear{Weight: autograd.NewParam(a.MatMul(y))}, layers.UnitLength{})
		if err != nil || round == c.Rounds {
			return projected, err
		}
		scores, err := apply(ctx, newNeighbours(projected.source, s.labels, s.classes), projected.target)
		if err != nil {
			return nil, err
		}
		previous := guesses
		if guesses = scores.ArgMax(1); slices.Equal(guesses, previous) { // later rounds would repeat this one
			return projected, nil
		}
	}
}

// whitener returns the function that multiplies rows, in place, by (S/λ)^(-1/2).
func (s *space) whitener(y *tensor.Tensor, guesses []int, lambda float64) (func(*tensor.Tensor), error) {
	// S = λI + RᵀR, and R has a row for each difference of means that is to vanish.
	es, et := contrast(s.labels, s.source.Dim(0), s.classes, guesses != nil), contrast(guesses, s.target.Dim(0), s.classes, guesses != nil)
	products := es.MatMul(transposed(es)).Add(et.MatMul(transposed(et)))
	r := es.MatMul(s.source).Sub(et.MatMul(s.target)).MatMul(transposed(y))
	r = r.Scale(float32(1 / math.Sqrt(float64(length(products.Data())))))

	squares, axes, err := eigen(r.MatMul(transposed(r)))
	if err != nil {
		return nil, err
	}
	shrink := axes.MatMul(r) // orthogonal rows, whose squared lengths are squares
	for i, square := range squares {
		// Along such a row the factor is 1/q. This is (1 - 1/q)/square, without the division.
		q := math.Sqrt(1 + max(square, 0)/lambda)
		impl.Sscal(shrink.Dim(1), float32(1/math.Sqrt(lambda*q*(q+1))), row(shrink, i), 1)
	}
	return func(v *tensor.Tensor) { addProduct(v, -1, v.MatMul(transposed(shrink)), shrink) }, nil
}

// contrast returns one domain's part of JDA's matrix E: weights that give √classes
// times the mean of its n rows, and then, if perClass, each class's mean.
func contrast(labels []int, n, classes int, perClass bool) *tensor.Tensor {
	whole := tensor.Full(float32(math.Sqrt(float64(classes))/float64(n)), 1, n)
	if !perClass {
		return whole
	}
	means := tensor.New(classes, n)
	for class, indices := range meta.ByClass(labels) {
		for _, i := range indices {
			row(means, class)[i] = 1 / float32(len(indices))
		}
	}
	return tensor.Concat(0, whole, means)
}
