package domain

import (
	"context"
	"math"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// A regression is SDTM's objective, as a function of weights with a row for each class.
type regression struct {
	Config
	directions *tensor.Tensor // the target's, or nil for no such term
	along      *tensor.Tensor // room for the weights' coordinates along them
	tape       *autograd.Tape
}

// sdtm fits the softmax classifiers: SDTM and the methods that drop its terms.
func (s *space) sdtm(ctx context.Context, c Config) (_ *layers.Linear, err error) {
	r := &regression{Config: c, tape: autograd.NewTape()}
	if c.Mu > 0 {
		if r.directions, err = principal(ctx, c.Directions, s.target); err != nil {
			return nil, err
		}
	}
	if r.directions != nil {
		r.along = tensor.New(s.classes, r.directions.Dim(0))
	}
	classifier := &layers.Linear{Weight: autograd.NewParam(tensor.New(s.classes, s.source.Dim(1)))}
	if err = r.minimize(ctx, classifier.Weight.Value, s.labels, s.source); err == nil && c.Method == SelfTrained {
		err = s.selfTrain(ctx, r, classifier)
	}
	return classifier, err
}

// minimize moves w to the optimum for the labelled rows of some matrices, by FISTA.
func (r *regression) minimize(ctx context.Context, w *tensor.Tensor, labels []int, matrices ...*tensor.Tensor) error {
	const tolerance, minSteps = 1e-4, 7

	top, _, err := newSubspace(1, w.Dim(1)).solve(ctx, moments(matrices...))
	if err != nil {
		return err
	}
	rate := 1 / (top[0]/2 + r.L2 + r.Mu) // the gradient changes no faster than the divisor
	ahead, views, t := autograd.NewParam(w.Clone()), blocks(matrices...), 1.0
	for step := 1; step <= r.Steps; step++ {
		if err := r.gradient(ctx, ahead, labels, views); err != nil {
			return err
		}
		addScaled(ahead.Value, float32(-rate), ahead.Grad)
		next := (1 + math.Sqrt(1+4*t*t)) / 2
		moved := advance(w.Data(), ahead.Value.Data(), float32(rate*r.L1), float32((t-1)/next))
		if t = next; moved < tolerance && step >= minSteps {
			break
		}
	}
	return nil
}

// gradient sets w.Grad to that of every term but the L1 penalty.
func (r *regression) gradient(ctx context.Context, w *autograd.Param, labels []int, views []*tensor.Tensor) error {
	w.ZeroGrad()
	n := float32(len(labels))
	for _, x := range views {
		if err := ctx.Err(); err != nil {
			return err
		}
		r.tape.Reset()
		rows := x.Dim(0)
		logits := autograd.Linear(r.tape.Input(x), r.tape.Param(w), autograd.Value{}, autograd.Epilogue{})
		r.tape.Backward(autograd.CrossEntropy(logits, labels[:rows]).Scale(float32(rows) / n))
		labels = labels[rows:]
	}
	addScaled(w.Grad, float32(r.L2), w.Value)
	if r.directions != nil {
		r.addOutside(w.Grad, w.Value)
	}
	return nil
}

// addOutside adds Mu times the part of w that lies outside the directions, which is the
// gradient of half that part's squared length.
func (r *regression) addOutside(grad, w *tensor.Tensor) {
	dots(r.along, w, r.directions)
	addScaled(grad, float32(r.Mu), w)
	addProduct(grad, float32(-r.Mu), r.along, r.directions)
}

// advance sets w to z shrunk towards zero by threshold, which is what makes exact zeros,
// and z to a point further on by momentum times the move. It returns the largest move.
func advance(w, z []float32, threshold, momentum float32) (moved float32) {
	for i, u := range z {
		shrunk := u - max(min(u, threshold), -threshold)
		move := shrunk - w[i]
		w[i], z[i] = shrunk, shrunk+momentum*move
		moved = max(moved, move, -move)
	}
	return moved
}
