package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
)

// validationScore returns the same score on every rank.
func (r *run) validationScore(ctx context.Context) (Score, error) {
	if r.Score != nil {
		s, err := r.Score(ctx, r.Validation)
		reports, err := exchange(r.Group, report{hits: s.Accuracy, loss: s.Loss}, err)
		if err != nil {
			return Score{}, err
		}
		return Score{Loss: reports[0].loss, Accuracy: reports[0].hits}, nil
	}
	measure := r.classify
	if r.Loss != nil { // the outputs may then not be logits
		measure = r.sumLoss
	}
	own, err := measure(ctx)
	reports, err := exchange(r.Group, own, err)
	if err != nil {
		return Score{}, err
	}
	sum, n := total(reports), float64(r.Validation.Len())
	return Score{Loss: sum.loss / n, Accuracy: sum.hits / n}, nil
}

// classify sums the cross-entropy and the right answers of this rank's validation samples.
func (r *run) classify(ctx context.Context) (report, error) {
	lo, hi := portion(r.Group, r.Validation.Len())
	if lo == hi {
		return report{}, nil
	}
	m, err := Evaluate(ctx, r.stepper.Model, data.Slice(r.Validation, lo, hi))
	if err != nil {
		return report{}, err
	}
	return report{hits: float64(m.hits(1)), loss: m.loss}, nil
}

// sumLoss sums the custom loss likewise. Ranks take whole batches, so the sum does not
// depend on their number even if the loss compares a batch's samples.
func (r *run) sumLoss(ctx context.Context) (sum report, err error) {
	n := r.Validation.Len()
	lo, hi := portion(r.Group, (n-1)/r.BatchSize+1)
	part := data.Slice(r.Validation, lo*r.BatchSize, min(hi*r.BatchSize, n))
	loader, first := data.Loader{Data: part, BatchSize: r.BatchSize}, true
	err = forward(ctx, r.stepper.Model, loader, func(output autograd.Value, b data.Batch) error {
		loss, err := r.blindLoss(output, b, first)
		sum.loss, first = sum.loss+loss*float64(b.X.Dim(0)), false
		return err
	})
	return sum, err
}

var errIndices = errors.New("train: the Loss depends on Batch.Indices, so validation would read the training set's targets: " +
	"attach them to the data with data.WithTargets, and read Batch.Targets")

// blindLoss returns the loss of a validation batch whose Indices are those of no sample. A Loss that
// looks them up in a list panics. With probe, one that uses them in any other way is found too.
func (r *run) blindLoss(output autograd.Value, b data.Batch, probe bool) (float64, error) {
	blind, usual := b, b
	blind.Indices, usual.Indices = slices.Repeat([]int{math.MaxInt32}, len(b.Indices)), make([]int, len(b.Indices))
	for k := range usual.Indices {
		usual.Indices[k] = k % r.loader.Data.Len()
	}
	try := func() (loss float32, ok bool) {
		defer func() { ok = recover() == nil }()
		return r.Loss(output, blind).Item(), true
	}
	loss, ok := try()
	if ok && !probe {
		return float64(loss), nil
	}
	other := r.Loss(output, usual).Item() // a panic with another cause comes again here
	if !ok {
		return 0, errIndices
	}
	if cmp.Compare(other, loss) != 0 {
		if again, _ := try(); cmp.Compare(again, loss) == 0 { // or else the Loss is random
			return 0, errIndices
		}
	}
	return float64(loss), nil
}

// checkTargets finds now that the Loss would get other targets in validation than in training.
func (c Config) checkTargets(set data.Dataset) error {
	if c.Loss == nil || c.Score != nil || data.Empty(c.Validation) {
		return nil
	}
	var kinds []string
	for _, ds := range []data.Dataset{set, c.Validation} {
		switch targets, err := data.Targets(data.Slice(ds, 0, 1)); {
		case err != nil:
			return fmt.Errorf("train: %w", err)
		case targets == nil:
			kinds = append(kinds, "no targets")
		default:
			kinds = append(kinds, fmt.Sprint("targets of shape ", targets.Shape()[1:]))
		}
	}
	if kinds[0] != kinds[1] {
		return fmt.Errorf("train: the training set has %s, but the validation set has %s", kinds[0], kinds[1])
	}
	return nil
}
