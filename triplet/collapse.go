package triplet

import (
	"errors"
	"fmt"
	"math"

	"github.com/quern/quern/data"
	"github.com/quern/quern/train"
)

// ErrCollapsed is wrapped by the error for a run that maps all images to nearly one
// point, where the loss stays at the margin.
var ErrCollapsed = errors.New("the embedding has collapsed")

// A collapseWatch ends a run whose loss is stuck at the margin.
type collapseWatch struct {
	margin float64
	steps  int // in an epoch
	next   func(train.Epoch) error
	stuck  int // epochs in a row
}

// Hard mining often draws embeddings together for a while before it parts them. Steps
// count too, since a small set's epoch may be a single one.
const stuckEpochs, stuckSteps = 10, 200

func (w *collapseWatch) collapsed() bool {
	return w.stuck >= stuckEpochs && w.stuck*w.steps >= stuckSteps
}

func (w *collapseWatch) epoch(e train.Epoch) (err error) {
	if w.stuck++; math.Abs(e.Loss-w.margin) > w.margin/50 {
		w.stuck = 0
	}
	if w.next != nil {
		err = w.next(e)
	}
	if err == nil && w.collapsed() {
		return train.Stop
	}
	return err
}

// check also looks at the embeddings, since a short run's mean loss may hide where it ended.
func (w *collapseWatch) check(history train.History, e data.Embeddings) error {
	centred := e.Vectors.Sub(e.Vectors.Mean(0))
	radius := float64(centred.Mul(centred).Sum(1).Mean().Sqrt().At())
	if len(history) == 0 || !w.collapsed() && radius > w.margin/5 {
		return nil
	}
	return fmt.Errorf("triplet: %w: the loss is %.3f for a margin of %v, and images lie %.2g from their mean; "+
		"try more steps, centres, mining within the batch, more Positives and Negatives, or a lower learning rate",
		ErrCollapsed, history[len(history)-1].Loss, float32(w.margin), radius)
}
