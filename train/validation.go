package train

import (
	"context"
	"math/rand/v2"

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
	// The loss may look its samples up by their indices, which a slice of the set would change.
	batches := make(fixedBatches, (r.Validation.Len()-1)/r.BatchSize+1)
	for i := range r.Validation.Len() {
		batches[i/r.BatchSize] = append(batches[i/r.BatchSize], i)
	}
	lo, hi := portion(r.Group, len(batches))
	loader := data.Loader{Data: r.Validation, Sampler: batches[lo:hi]}
	err = forward(ctx, r.stepper.Model, loader, func(output autograd.Value, b data.Batch) error {
		sum.loss += float64(r.Loss(output, b).Item()) * float64(b.X.Dim(0))
		return nil
	})
	return sum, err
}

type fixedBatches [][]int

func (f fixedBatches) Len() int { return len(f) }

func (f fixedBatches) Batches(context.Context, int, *rand.Rand) ([][]int, error) { return f, nil }
