package train

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

// stripes returns n noisy 6×6 images, in which a bright pair of rows tells the class.
// The values are exact in float32, and so the same on every CPU.
func stripes(n int, seed uint64) data.Dataset {
	source := rand.NewPCG(seed, 0)
	x, labels := tensor.New(n, 1, 6, 6), make([]int, n)
	for i := range x.Data() {
		sample, row := i/36, i%36/6
		labels[sample] = sample % 3
		level := int(source.Uint64()%17) - 8
		if row/2 == labels[sample] {
			level += 12
		}
		x.Data()[i] = float32(level) / 8
	}
	return must.Get(data.FromTensor(x, labels, []string{"top", "middle", "bottom"}))
}

// newNet returns a network with every kind of state: weights, statistics and dropout.
func newNet() layers.Sequential {
	rng := rand.New(rand.NewPCG(1, 0))
	return layers.Sequential{
		layers.NewConv2d(rng, 1, 2, 3, layers.ConvOptions{}), layers.NewBatchNorm(2), layers.ReLU{},
		layers.Flatten{}, layers.Dropout{P: 0.2}, layers.NewLinear(rng, 2*4*4, 3),
	}
}

func newLinear() layers.Sequential {
	return layers.Sequential{layers.Flatten{}, layers.NewLinear(rand.New(rand.NewPCG(1, 0)), 36, 3)}
}

func stateBytes(m layers.Module) []byte {
	var b bytes.Buffer
	if err := tensorio.WriteSafetensors(&b, layers.State(m), nil); err != nil {
		panic(err)
	}
	return b.Bytes()
}

func TestFitLearns(t *testing.T) {
	net := newNet()
	var steps []Progress
	var epochs History
	history := must.Get(Fit(t.Context(), net, stripes(100, 1), Config{
		Epochs: 4, BatchSize: 16, Optimizer: optim.Adam{LR: 0.02}, Validation: stripes(30, 2),
		OnStep:  func(p Progress) error { steps = append(steps, p); return nil },
		OnEpoch: func(e Epoch) error { epochs = append(epochs, e); return nil },
	})).History
	if len(history) != 4 || !slices.Equal(history, epochs) {
		t.Fatalf("the history is %v, and OnEpoch saw %v", history, epochs)
	}
	last := history[3]
	if want := (Progress{Epoch: 4, Epochs: 4, Step: 28, Steps: 28, Samples: 4, Loss: last.Loss}); len(steps) != 28 || steps[27] != want {
		t.Errorf("the last of %d steps is %+v, want %+v", len(steps), steps[len(steps)-1], want)
	}
	if last.Loss > history[0].Loss/2 || last.Accuracy < 0.95 || last.Validation.Accuracy < 0.95 {
		t.Errorf("went from %+v to only %+v, %+v", history[0], last, last.Validation)
	}
	m := must.Get(Evaluate(t.Context(), net, stripes(30, 2)))
	if got := (Score{m.Loss(), m.Accuracy()}); got != *last.Validation {
		t.Errorf("Evaluate gives %v, but the last validation %v", got, *last.Validation)
	}
}

func TestFitIsALoopOfSteps(t *testing.T) {
	set, rule := stripes(40, 1), optim.SGD{LR: 0.1, Momentum: 0.9}
	fitted := newNet()
	must.Get(Fit(t.Context(), fitted, set, Config{Epochs: 2, BatchSize: 16, Seed: 5, Optimizer: rule, Schedule: optim.Cosine, ClipNorm: 0.5}))

	net := newNet()
	s := Stepper{Model: net, Optimizer: optim.New(layers.Parameters(net), rule), Seed: 5, ClipNorm: 0.5}
	loader := data.Loader{Data: set, BatchSize: 16, Shuffle: true, Seed: 5}
	for epoch := range 2 {
		for batch, err := range loader.Epoch(t.Context(), epoch, 0) {
			s.Optimizer.SetRateFactor(optim.Cosine(s.Steps, 6))
			must.Get(s.Step(must.Get(batch, err)))
		}
	}
	if err := UpdateNorms(t.Context(), net, loader); err != nil || !bytes.Equal(stateBytes(net), stateBytes(fitted)) {
		t.Error("the hand-written loop and Fit give different weights")
	}
}

func TestStepAllocatesNoTensors(t *testing.T) {
	net := newNet()
	s := Stepper{Model: net, Optimizer: optim.New(layers.Parameters(net), optim.Adam{})}
	batch := data.Batch{X: tensor.Randn(rand.New(rand.NewPCG(1, 1)), 512, 1, 6, 6), Labels: make([]int, 512)}
	least := uint64(math.MaxUint64)
	for range 4 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must.Get(s.Step(batch))
		runtime.ReadMemStats(&after)
		least = min(least, after.TotalAlloc-before.TotalAlloc)
	}
	if activation := uint64(512 * 2 * 4 * 4 * 4); least > activation/4 {
		t.Errorf("a warm step allocates %d bytes, where one activation has %d", least, activation)
	}
}

func TestWeights(t *testing.T) {
	set := stripes(60, 1)
	samples := make([]float32, 60)
	for i := range samples {
		samples[i] = float32(min(set.Label(i), 1))
	}
	var states [][]byte
	for i, c := range []Config{{ClassWeights: []float32{0, 1, 1}}, {SampleWeights: samples}, {}} {
		c.Epochs, c.Optimizer = 2, optim.Adam{LR: 0.05}
		c.BatchSize = 2 // so that some batches have no weight at all
		net := newLinear()
		must.Get(Fit(t.Context(), net, set, c))
		e := must.Get(Evaluate(t.Context(), net, set)).ClassErrors()
		if weighted := i < 2; e[1]+e[2] > 0 || weighted && e[0] < 0.5 || !weighted && e[0] > 0 {
			t.Errorf("case %d: the class errors are %v, want only a weightless class wrong", i, e)
		}
		states = append(states, stateBytes(net))
	}
	if !bytes.Equal(states[0], states[1]) {
		t.Error("the same weights by class and by sample give different models")
	}
}

func TestCustomLossNeedsNoLabels(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	set := must.Get(data.FromTensor(tensor.Randn(rng, 64, 3), nil, nil))
	history := must.Get(Fit(t.Context(), layers.NewLinear(rng, 3, 3), set, Config{
		Epochs: 10, BatchSize: 8, Optimizer: optim.SGD{LR: 0.3}, Validation: set,
		Loss: func(y autograd.Value, b data.Batch) autograd.Value { return autograd.MSE(y, y.Tape().Input(b.X)) },
	})).History
	if first, last := history[0], history[9]; first.Loss < 0.1 || last.Validation.Loss > 1e-4 || history.Best().Number != 10 {
		t.Errorf("learning the identity went from %+v to %+v", first, *last.Validation)
	}
}

// contrary has every label wrong, so validation on it worsens as training succeeds.
type contrary struct{ data.Dataset }

func (c contrary) Label(i int) int { return (c.Dataset.Label(i) + 1) % 3 }

func TestPatienceKeepsTheBestEpoch(t *testing.T) {
	net := newNet()
	var states [][]byte
	history := must.Get(Fit(t.Context(), net, stripes(48, 1), Config{
		Epochs: 50, BatchSize: 16, Optimizer: optim.Adam{LR: 0.01}, Validation: contrary{stripes(30, 2)}, Patience: 2,
		OnEpoch: func(Epoch) error { states = append(states, stateBytes(net)); return nil },
	})).History
	best := history.Best().Number
	if len(history) != best+2 || len(history) == 50 {
		t.Fatalf("stopped after %d epochs, of which %d was the best", len(history), best)
	}
	if !bytes.Equal(stateBytes(net), states[best-1]) {
		t.Error("the model does not hold the best epoch's weights")
	}
}

func TestCallbacksEndTheRun(t *testing.T) {
	failure := errors.New("no more")
	for given, want := range map[error]error{Stop: nil, failure: failure} {
		m, err := Fit(t.Context(), newLinear(), stripes(12, 1), Config{Epochs: 9, OnEpoch: func(Epoch) error { return given }})
		if len(m.History) != 1 || !errors.Is(err, want) {
			t.Errorf("after %q: %d epochs and the error %v", given, len(m.History), err)
		}
	}
}

func TestCancellationStopsAtOnce(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	steps := 0
	_, err := Fit(ctx, newLinear(), stripes(40, 1), Config{BatchSize: 4, OnStep: func(Progress) error { steps++; cancel(); return nil }})
	if steps != 1 || !errors.Is(err, context.Canceled) {
		t.Errorf("%d steps and the error %v", steps, err)
	}
}

func TestDivergenceNamesTheStep(t *testing.T) {
	net, calls := newLinear(), 0
	var before []byte
	_, err := Fit(t.Context(), net, stripes(40, 1), Config{
		Epochs: 3, BatchSize: 10,
		Loss: func(y autograd.Value, b data.Batch) autograd.Value {
			if calls++; calls == 7 {
				before, y = stateBytes(net), y.Scale(float32(math.NaN()))
			}
			return autograd.CrossEntropy(y, b.Labels)
		},
	})
	must.Fail(t, err, "the loss is NaN at step 7")
	if !errors.Is(err, ErrDiverged) || !bytes.Equal(stateBytes(net), before) {
		t.Error("want ErrDiverged, and the weights from before that step")
	}

	// No loss follows the last update to give it away.
	_, err = Fit(t.Context(), newLinear(), stripes(40, 1), Config{
		Optimizer: optim.SGD{LR: 1e30},
		Loss:      func(y autograd.Value, _ data.Batch) autograd.Value { return y.Sum().Scale(1e30) },
	})
	must.Fail(t, err, `"1.bias" is not finite at step 1`)
}

func TestLoneLastSampleIsLeftOut(t *testing.T) {
	for _, c := range []struct {
		samples, batch int
		want           []int
	}{{9, 4, []int{4, 4}}, {10, 4, []int{4, 4, 2}}, {3, 1, []int{1, 1, 1}}, {1, 4, []int{1}}, {3, 64, []int{3}}} {
		var got []int
		must.Get(Fit(t.Context(), newLinear(), stripes(c.samples, 1), Config{
			BatchSize: c.batch, OnStep: func(p Progress) error { got = append(got, p.Samples); return nil },
		}))
		if !slices.Equal(got, c.want) {
			t.Errorf("%d samples by %d: batches of %v, want %v", c.samples, c.batch, got, c.want)
		}
	}
}

func TestFitRefuses(t *testing.T) {
	set, nan := stripes(12, 1), float32(math.NaN())
	flat := must.Get(data.FromTensor(tensor.New(4, 5), []int{0, 1, 2, 0}, nil))
	renamed := must.Get(data.FromTensor(tensor.New(3, 1, 6, 6), []int{0, 1, 2}, nil))
	mse := func(y autograd.Value, _ data.Batch) autograd.Value { return y.Mul(y).Mean() }
	for want, c := range map[string]Config{
		"cannot be negative":           {Epochs: -1},
		"epochs are over":              {Epochs: math.MaxInt, BatchSize: 1},
		"ClipNorm is -1":               {ClipNorm: -1},
		"Smoothing is NaN":             {Smoothing: nan},
		"LR is -1":                     {Optimizer: optim.SGD{LR: -1}},
		"Patience needs":               {Patience: 1},
		"Resume needs":                 {Resume: true},
		"2 ClassWeights, want 3":       {ClassWeights: []float32{1, 1}},
		"ClassWeights[1] is NaN":       {ClassWeights: []float32{1, nan, 1}},
		"all the SampleWeights are 0":  {SampleWeights: make([]float32, 12)},
		"which Loss replaces":          {Loss: mse, Smoothing: 0.1},
		"have the shape [5]":           {Validation: flat},
		`has the classes ["0" "1" "2"`: {Validation: renamed},
		"padding must be":              {Augment: data.Augment{Pad: 6}},
	} {
		_, err := Fit(t.Context(), newLinear(), set, c)
		must.Fail(t, err, want)
	}

	for _, c := range []struct {
		want  string
		model layers.Module
		set   data.Dataset
	}{
		{"is empty", newLinear(), nil},
		{"is empty", newLinear(), data.Subset(set, nil)},
		{"no labels", newLinear(), must.Get(data.FromTensor(tensor.New(4, 36), nil, nil))},
		{"no parameters", layers.Flatten{}, set},
		{"[4 5]", newLinear(), flat},
		{"3 outputs, but the data has 8 classes", newLinear(), must.Get(data.FromTensor(tensor.New(2, 36), []int{0, 7}, nil))},
		{"label", newLinear(), data.Embeddings{Vectors: tensor.New(2, 36), Labels: []int{0, 7}, Classes: set.Info().Classes}},
	} {
		_, err := Fit(t.Context(), c.model, c.set, Config{})
		must.Fail(t, err, c.want)
	}
}
