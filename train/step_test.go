package train

import (
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/simd/simdtest"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
)

// opaque holds a module where no search for parameters looks.
type opaque struct{ module any }

func (o opaque) Forward(x autograd.Value, training bool) autograd.Value {
	return o.module.(layers.Module).Forward(x, training)
}

func through(m layers.Module) Loss {
	return func(y autograd.Value, b data.Batch) autograd.Value {
		return autograd.CrossEntropy(m.Forward(y, true), b.Labels)
	}
}

func TestParametersOutsideTheModel(t *testing.T) {
	set := stripes(12, 1)
	batch := data.Batch{X: tensor.Randn(rand.New(rand.NewPCG(1, 1)), 4, 1, 6, 6), Labels: make([]int, 4)}
	for name, c := range map[string]struct {
		holder string
		build  func(extra layers.Module) (layers.Module, Loss)
	}{
		"loss": {"the Loss", func(extra layers.Module) (layers.Module, Loss) { return newNet(), through(extra) }},
		"func": {"a layers.Func", func(extra layers.Module) (layers.Module, Loss) {
			return layers.Sequential{newNet(), layers.Func(func(x autograd.Value) autograd.Value { return extra.Forward(x, true) })}, nil
		}},
		"field": {".* hidden field", func(extra layers.Module) (layers.Module, Loss) {
			return layers.Sequential{newNet(), opaque{extra}}, nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			extra := layers.NewLinear(rand.New(rand.NewPCG(1, 2)), 3, 3)
			net, loss := c.build(extra)
			s := Stepper{Model: net, Loss: loss, Optimizer: optim.New(layers.Parameters(net), optim.Adam{})}
			_, fromFit := Fit(t.Context(), net, set, Config{Loss: loss})
			_, fromStep := s.Step(batch)
			want := regexp.MustCompile(`shape \[3( 3)?\] made at step_test.go:\d+ is held in ` + c.holder)
			for _, err := range []error{fromFit, fromStep} {
				if err == nil || !want.MatchString(err.Error()) {
					t.Errorf("got %v, want %v", err, want)
				}
			}

			s.Optimizer.AddGroup(layers.Parameters(extra), optim.Adam{})
			before := extra.Bias.Value.At(0)
			if must.Get(s.Step(batch)); extra.Bias.Value.At(0) == before {
				t.Error("the optimiser was given the parameter, but it was not trained")
			}
			extra.Weight.Frozen, extra.Bias.Frozen = true, true
			must.Get(Fit(t.Context(), net, set, Config{Loss: loss}))
		})
	}
}

func TestATeacherNeedsNoGradient(t *testing.T) {
	set := stripes(12, 1)
	teacher := must.Get(Fit(t.Context(), newNet(), set, Config{}))
	must.Get(Fit(t.Context(), newNet(), set, Config{Loss: func(y autograd.Value, b data.Batch) autograd.Value {
		return autograd.MSE(y, teacher.Forward(y.Tape().Input(b.X), false).Detach())
	}}))
}

// The gradients of the rest of the model pile up, and must not shrink the steps.
func TestClipNormIsOfTheOptimisersParameters(t *testing.T) {
	p := autograd.NewParam(tensor.New(1))
	s := Stepper{
		Model: newNet(), Optimizer: optim.New([]*autograd.Param{p}, optim.SGD{LR: 1}), ClipNorm: 0.5,
		Loss: func(y autograd.Value, _ data.Batch) autograd.Value { return y.Add(y.Tape().Param(p)).Sum() },
	}
	batch := data.Batch{X: tensor.Randn(rand.New(rand.NewPCG(1, 1)), 4, 1, 6, 6)}
	for range 4 {
		must.Get(s.Step(batch))
	}
	if err := simdtest.Compare(p.Value.Data(), []float32{-2}, 1e-4); err != nil {
		t.Error(err)
	}

	y := s.Model.Forward(s.tape.Input(batch.X), true)
	loss := s.Loss(y, batch)
	if n := simdtest.Allocs(func() { must.Get(0, s.checkParams(y, loss)) }); n > 0 {
		t.Errorf("checking the parameters makes %d allocations", n)
	}
}
