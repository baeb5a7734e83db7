package train

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

func TestTransformEditsTheLiveBatch(t *testing.T) {
	x := tensor.Randn(rand.New(rand.NewPCG(1, 1)), 10, 3, 4, 5)
	fit := func(x *tensor.Tensor, transform func(int, data.Batch)) []byte {
		net := layers.Sequential{layers.NewBatchNorm(3), layers.Flatten{}, layers.NewLinear(rand.New(rand.NewPCG(1, 0)), 60, 2)}
		set := must.Get(data.FromTensor(x, slices.Repeat([]int{0, 1}, 5), nil))
		must.Get(Fit(t.Context(), net, set, Config{Epochs: 2, BatchSize: 4, Transform: transform}))
		return stateBytes(net)
	}
	edited := x.Clone()
	edited.Select(1, 0).CopyFrom(tensor.New())
	want := fit(edited, nil)
	for name, clearRed := range map[string]func(x *tensor.Tensor, i int){
		"Contiguous": func(x *tensor.Tensor, i int) { clear(x.Contiguous().Data()[i*60:][:20]) },
		"Select":     func(x *tensor.Tensor, i int) { clear(x.Select(0, i).Contiguous().Data()[:20]) },
		"Reshape":    func(x *tensor.Tensor, i int) { clear(x.Reshape(-1).Data()[i*60:][:20]) },
		"CopyFrom":   func(x *tensor.Tensor, _ int) { x.Select(1, 0).CopyFrom(tensor.New()) },
	} {
		if !bytes.Equal(want, fit(x, func(_ int, b data.Batch) {
			for i := range b.Labels {
				clearRed(b.X, i)
			}
		})) {
			t.Errorf("an edit through %s does not train as edited data does", name)
		}
	}
}

func TestSamplerAndTransform(t *testing.T) {
	var seen string
	must.Get(Fit(t.Context(), newLinear(), stripes(12, 1), Config{
		Epochs: 2, Sampler: fixedBatches{{3, 3, 0}, {11}},
		Transform: func(epoch int, b data.Batch) { b.X.Set(float32(epoch), 0, 0, 0, 0) },
		Loss: func(y autograd.Value, b data.Batch) autograd.Value {
			seen += fmt.Sprint(b.Indices, b.X.At(0, 0, 0, 0), " ")
			return y.Mean()
		},
	}))
	if want := "[3 3 0] 1 [11] 1 [3 3 0] 2 [11] 2 "; seen != want {
		t.Errorf("the loss saw %q, want %q", seen, want)
	}
	for want, sampler := range map[string]fixedBatches{"no batches": {}, "batch 1 is empty": {{0}, {}}, "outside 0 to 11": {{12}}} {
		_, err := Fit(t.Context(), newLinear(), stripes(12, 1), Config{Sampler: sampler})
		must.Fail(t, err, want)
	}
}

func TestScoreAndGrace(t *testing.T) {
	scores := []float64{0.9, 0.1, 0.1, 0.3, 0.5, 0.4, 0.4, 1}
	for _, c := range []struct{ grace, epochs, kept int }{{0, 3, 1}, {3, 7, 5}, {8, 8, 8}} {
		net := newLinear()
		var states [][]byte
		history := must.Get(Fit(t.Context(), net, stripes(12, 1), Config{
			Epochs: 8, Patience: 2, Grace: c.grace, Validation: stripes(3, 2),
			Score: func(context.Context, data.Dataset) (Score, error) {
				states = append(states, stateBytes(net))
				return Score{Accuracy: scores[len(states)-1]}, nil
			},
		})).History
		if len(history) != c.epochs || !bytes.Equal(stateBytes(net), states[c.kept-1]) {
			t.Errorf("grace %d: %d epochs, want %d and the weights of epoch %d", c.grace, len(history), c.epochs, c.kept)
		}
	}
}
