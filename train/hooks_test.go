package train

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
)

func TestSamplerAndTransform(t *testing.T) {
	var seen string
	must(Fit(t.Context(), newLinear(), stripes(12, 1), Config{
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
		wantError(t, err, want)
	}
}

func TestScoreAndGrace(t *testing.T) {
	scores := []float64{0.9, 0.1, 0.1, 0.3, 0.5, 0.4, 0.4, 1}
	for _, c := range []struct{ grace, epochs, kept int }{{0, 3, 1}, {3, 7, 5}, {8, 8, 8}} {
		net := newLinear()
		var states [][]byte
		history := must(Fit(t.Context(), net, stripes(12, 1), Config{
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
