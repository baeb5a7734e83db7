package pretrain_test

import (
	"context"
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/pretrain"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
	"github.com/quern/quern/vision"
)

// images returns eight grey 4×4 images in two classes, with pixels from lo to hi.
func images(lo, hi float32) data.Dataset {
	return must.Get(data.FromTensor(tensor.Uniform(newRand(), lo, hi, 8, 1, 4, 4), []int{0, 1, 0, 1, 0, 1, 0, 1}, nil))
}

// A spy is a linear classifier that shows its inputs to see.
type spy struct {
	Net layers.Module
	see func(x *tensor.Tensor, training bool)
}

func newSpy(see func(x *tensor.Tensor, training bool)) spy {
	return spy{layers.Sequential{layers.Flatten{}, layers.NewLinear(newRand(), 16, 2)}, see}
}

func (s spy) Forward(x autograd.Value, training bool) autograd.Value {
	if s.see != nil {
		s.see(x.Tensor(), training)
	}
	return s.Net.Forward(x, training)
}

func weights(m layers.Module) []float32 { return layers.Parameters(m)[0].Value.Data() }

// normalised claims that its samples went through (x - 0.5) / 0.5, so black is -1.
type normalised struct{ data.Dataset }

func (n normalised) Info() data.Info {
	info := n.Dataset.Info()
	info.Preprocess = &vision.Preprocess{Channels: 1, Height: 4, Width: 4, Mean: []float32{0.5}, Std: []float32{0.5}}
	return info
}

func TestStages(t *testing.T) {
	white := images(1, 1)
	fill := func(_ int, b data.Batch) { b.X.CopyFrom(tensor.Full(1, b.X.Shape()...)) }
	for name, c := range map[string]struct {
		set     data.Dataset
		config  pretrain.Config
		corners []float32 // by epoch
	}{
		"defaults":   {white, pretrain.Config{}, []float32{0.5, 1}},
		"odd epochs": {white, pretrain.Config{Method: pretrain.CTCNN, Train: train.Config{Epochs: 5}}, []float32{0, 0, 1, 1, 1}},
		"settings":   {white, pretrain.Config{Background: 0.25, FirstEpochs: 2, Train: train.Config{Epochs: 3}}, []float32{0.25, 0.25, 1}},
		"normalised": {normalised{white}, pretrain.Config{Method: pretrain.CTCNN}, []float32{-1, 1}},
		"weighs last": {
			white, pretrain.Config{Train: train.Config{Augment: data.Augment{Pad: 2}, Transform: fill}}, []float32{0.5, 1},
		},
	} {
		var corners []float32
		validated := 0
		model := newSpy(func(x *tensor.Tensor, training bool) {
			whole := x
			if training {
				corners, whole = append(corners, x.At(7, 0, 3, 0)), x.Slice(2, 1, 3).Slice(3, 1, 3)
			} else {
				validated++
			}
			if whole.Sub(tensor.Full(1, 1)).Abs().Max().At() != 0 {
				t.Errorf("%s: with training = %v, the model saw %v", name, training, x)
			}
		})
		c.config.Train.Validation = c.set
		history := must.Get(pretrain.Fit(t.Context(), model, c.set, c.config)).History
		if !slices.Equal(corners, c.corners) || len(history) != len(corners) || validated < len(corners) {
			t.Errorf("%s: %d epochs and %d validations saw the corners %v, want %v", name, len(history), validated, corners, c.corners)
		}
	}
}

func settings() train.Config {
	return train.Config{Epochs: 4, BatchSize: 4, Seed: 3, Augment: data.Augment{Flip: true}, Optimizer: optim.Adam{LR: 0.1}, Schedule: optim.Cosine}
}

// Only an optimiser and a schedule that span both stages can give plain training's bits.
func TestFullWeightIsPlainTraining(t *testing.T) {
	staged, plain := newSpy(nil), newSpy(nil)
	must.Get(pretrain.Fit(t.Context(), staged, images(0, 1), pretrain.Config{Background: 1, Train: settings()}))
	must.Get(train.Fit(t.Context(), plain, images(0, 1), settings()))
	if !slices.Equal(weights(staged), weights(plain)) {
		t.Errorf("got the weights %v, want %v", weights(staged), weights(plain))
	}
}

func TestResumesFromEveryStep(t *testing.T) {
	set, whole := images(0, 1), newSpy(nil)
	want := must.Get(pretrain.Fit(t.Context(), whole, set, pretrain.Config{Train: settings()})).History
	for step := 1; step < 8; step++ {
		config := pretrain.Config{Train: settings()}
		config.Train.Checkpoint = filepath.Join(t.TempDir(), "run.ckpt")
		ctx, cancel := context.WithCancel(t.Context())
		config.Train.OnStep = func(p train.Progress) error {
			if p.Step == step {
				cancel()
			}
			return nil
		}
		if _, err := pretrain.Fit(ctx, newSpy(nil), set, config); !errors.Is(err, context.Canceled) {
			t.Fatalf("step %d: error = %v", step, err)
		}
		cancel()

		config.Train.Resume = true
		for cause, other := range map[string]pretrain.Config{
			"background weight":  {Method: pretrain.CTCNN, Train: config.Train},
			"first-stage epochs": {FirstEpochs: 1, Train: config.Train},
		} {
			if _, err := pretrain.Fit(t.Context(), newSpy(nil), set, other); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("resuming with another %s: error = %v", cause, err)
			}
		}
		resumed := newSpy(nil)
		got := must.Get(pretrain.Fit(t.Context(), resumed, set, config)).History
		if !slices.Equal(weights(resumed), weights(whole)) || !reflect.DeepEqual(got, want) {
			t.Errorf("resuming after step %d gave another result", step)
		}
	}
}

func TestPatienceWaitsForTheSecondStage(t *testing.T) {
	// Validating on the opposite labels makes the first epoch the best, and each later one worse.
	x := tensor.Concat(0, tensor.Full(1, 1, 1, 4, 4), tensor.Full(-1, 1, 1, 4, 4))
	set, opposite := must.Get(data.FromTensor(x, []int{0, 1}, nil)), must.Get(data.FromTensor(x, []int{1, 0}, nil))
	model := newSpy(nil)
	var byEpoch [][]float32
	history := must.Get(pretrain.Fit(t.Context(), model, set, pretrain.Config{Train: train.Config{
		Epochs: 10, Validation: opposite, Patience: 2,
		OnEpoch: func(train.Epoch) error {
			byEpoch = append(byEpoch, slices.Clone(weights(model)))
			return nil
		},
	}})).History
	if history.Best().Number != 1 {
		t.Fatalf("the best epoch is %d, so this tests nothing", history.Best().Number)
	}
	if len(history) != 8 || !slices.Equal(weights(model), byEpoch[5]) {
		t.Errorf("got %d epochs, want 8 and the weights of the sixth", len(history))
	}
}

func TestStopInTheFirstStageIsAnError(t *testing.T) {
	for epoch, want := range map[int]error{1: pretrain.ErrFirstStage, 2: pretrain.ErrFirstStage, 3: nil} {
		config := pretrain.Config{Train: settings()}
		config.Train.OnEpoch = func(e train.Epoch) error {
			if e.Number == epoch {
				return train.Stop
			}
			return nil
		}
		if m, err := pretrain.Fit(t.Context(), newSpy(nil), images(0, 1), config); !errors.Is(err, want) || len(m.History) != epoch {
			t.Errorf("stopping after epoch %d: %d epochs and the error %v", epoch, len(m.History), err)
		}
	}
}

func TestFitRefuses(t *testing.T) {
	check := func(want string, set data.Dataset, config pretrain.Config) {
		t.Helper()
		if _, err := pretrain.Fit(t.Context(), newSpy(nil), set, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
	set := images(0, 1)
	check("unknown method", set, pretrain.Config{Method: "cnn"})
	check("has no background", set, pretrain.Config{Method: pretrain.CTCNN, Background: 0.5})
	check("want 0 to 1", set, pretrain.Config{Background: 1.5})
	check("at least 2 epochs", set, pretrain.Config{Train: train.Config{Epochs: 1}})
	check("FirstEpochs is 2", set, pretrain.Config{FirstEpochs: 2})
	check("FirstEpochs is -1", set, pretrain.Config{FirstEpochs: -1})
	check("empty", nil, pretrain.Config{})
	check("not images", must.Get(data.FromTensor(tensor.New(2, 16), []int{0, 1}, nil)), pretrain.Config{})
}
