package domain

import (
	"context"
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// A space holds both domains' rows, and the layers that made them from the features.
// Fitting runs the very layers that the model keeps, so the two cannot disagree.
type space struct {
	source, target         *tensor.Tensor
	fromSource, fromTarget layers.Sequential
	labels                 []int // of the source
	classes                int
}

// then returns s after further layers, the same for both domains.
func (s *space) then(ctx context.Context, steps ...layers.Module) (*space, error) {
	return s.thenEach(ctx, steps, steps)
}

func (s space) thenEach(ctx context.Context, source, target layers.Sequential) (_ *space, err error) {
	s.fromSource, s.fromTarget = slices.Concat(s.fromSource, source), slices.Concat(s.fromTarget, target)
	if s.source, err = apply(ctx, source, s.source); err != nil {
		return nil, err
	}
	s.target, err = apply(ctx, target, s.target)
	return &s, err
}

// pca returns s along the principal directions of both domains together.
func (s *space) pca(ctx context.Context, dimensions int) (*space, error) {
	directions, err := principal(ctx, dimensions, s.source, s.target)
	if err != nil {
		return nil, err
	}
	bias := meanRow(s.source, s.target).MatMul(transposed(directions)).Scale(-1).Reshape(-1)
	return s.then(ctx, &layers.Linear{Weight: autograd.NewParam(directions), Bias: autograd.NewParam(bias)}, layers.UnitLength{})
}
