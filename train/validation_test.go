package train

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
)

func toTargets(y autograd.Value, b data.Batch) autograd.Value {
	return autograd.MSE(y, y.Tape().Input(b.Targets))
}

func TestTargetsReachTrainingAndValidation(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	x := tensor.Randn(rng, 80, 3)
	plain := must.Get(data.FromTensor(x, make([]int, 80), nil))
	set, validation, _ := data.Split(must.Get(data.WithTargets(plain, x.Sum(1).Reshape(80, 1))), 0.25, 1)
	config := Config{Epochs: 10, BatchSize: 8, Optimizer: optim.SGD{LR: 0.1}, Validation: validation, Loss: toTargets}
	backbone := must.Get(infer.Freeze(layers.Identity{}, infer.Info{Shape: []int{3}}))
	for name, model := range map[string]*Model{
		"Fit":      must.Get(Fit(t.Context(), layers.NewLinear(rng, 3, 1), set, config)),
		"Embed":    must.Get(Fit(t.Context(), layers.NewLinear(rng, 3, 1), must.Get(Embed(t.Context(), layers.Identity{}, set)), config)),
		"Transfer": must.Get(Transfer(t.Context(), backbone, set, config)),
	} {
		if got := model.History[9].Validation.Loss; got > 1e-3 {
			t.Errorf("%s: the validation loss of a linear target is %v", name, got)
		}
	}
	config.Validation = plain
	_, err := Fit(t.Context(), layers.NewLinear(rng, 3, 1), set, config)
	must.Fail(t, err, "targets of shape [1]", "validation set has no targets")
}

func TestALossCannotLookUpIndicesInValidation(t *testing.T) {
	list, table := tensor.Randn(rand.New(rand.NewPCG(1, 0)), 12, 3), map[int]float32{2: 1}
	for name, targets := range map[string]func(indices []int) *tensor.Tensor{
		"Gather": func(indices []int) *tensor.Tensor { return list.Gather(0, indices) },
		"slice":  func(indices []int) *tensor.Tensor { return tensor.Full(list.Data()[indices[0]], len(indices), 3) },
		"map":    func(indices []int) *tensor.Tensor { return tensor.Full(table[indices[2]], len(indices), 3) },
	} {
		t.Run(name, func(t *testing.T) {
			config := Config{Loss: func(y autograd.Value, b data.Batch) autograd.Value {
				return autograd.MSE(y, y.Tape().Input(targets(b.Indices)))
			}}
			must.Get(Fit(t.Context(), newLinear(), stripes(12, 1), config))
			config.Validation = stripes(30, 2)
			_, err := Fit(t.Context(), newLinear(), stripes(12, 1), config)
			must.Fail(t, err, "Batch.Indices", "data.WithTargets")
		})
	}
	must.Get(Fit(t.Context(), newLinear(), stripes(12, 1), Config{
		Validation: stripes(30, 2), BatchSize: math.MaxInt,
		Loss: func(y autograd.Value, b data.Batch) autograd.Value {
			return autograd.Dropout(y, 0.5).Sum().Scale(1 / float32(len(b.Indices)))
		},
	}))
}

func TestNilIsAnError(t *testing.T) {
	ctx, good := t.Context(), stripes(6, 1)
	check := func(_ any, err error) {
		t.Helper()
		must.Fail(t, err, "train: ")
	}
	for _, set := range []data.Dataset{nil, (*data.Embeddings)(nil), data.Slice(nil, 0, 0)} {
		check(Fit(ctx, newNet(), set, Config{}))
		check(Evaluate(ctx, newNet(), set))
		check(Embed(ctx, newNet(), set))
		check(Transfer(ctx, nil, set, Config{}))
	}
	check(Fit(ctx, newNet(), good, Config{Validation: (*data.Embeddings)(nil)}))
	for _, model := range []layers.Module{nil, (*infer.Model)(nil), (*Model)(nil)} {
		check(Fit(ctx, model, good, Config{}))
		check(Evaluate(ctx, model, good))
		check(Embed(ctx, model, good))
		check((&Stepper{Model: model}).Step(data.Batch{}))
	}
}
