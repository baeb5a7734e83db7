package train

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/simd"
)

// checkFinite catches what the loss has not shown yet, or never would: an overflow in
// the latest update or in a running statistic.
func (r *run) checkFinite() error {
	for _, name := range slices.Sorted(maps.Keys(r.weights)) {
		if sum := simd.Sum(r.weights[name].Contiguous().Data()); !finite(float64(sum)) {
			return diverged(fmt.Sprintf("%q is not finite", name), r.stepper.Steps)
		}
	}
	return nil
}

// checkResult catches a finished model that is ruined although its weights are finite.
func (r *run) checkResult(ctx context.Context) error {
	if err := r.checkFinite(); err != nil {
		return err
	}
	set := r.loader.Data
	some := data.Loader{Data: data.Slice(set, 0, min(set.Len(), r.BatchSize, 16)), BatchSize: r.BatchSize}
	err := forward(ctx, r.stepper.Model, some, func(y autograd.Value, _ data.Batch) error {
		if sum := y.Sum().Item(); math.IsNaN(float64(sum)) || math.IsInf(float64(sum), 1) { // -Inf may be a logarithm
			return diverged(fmt.Sprintf("an output is %v", sum), r.stepper.Steps)
		}
		return nil
	})
	if err != nil || len(r.History) == 0 {
		return err
	}

	// Too high a rate may blow the loss up and leave a dead network, all in finite numbers.
	kept := r.History
	if best := r.bestEpoch(); best > 0 {
		kept = kept[:best]
	}
	end := kept[len(kept)-1].Loss
	if r.Loss != nil { // of which only the start is known to be poor
		if r.FirstLoss > 0 && end > 1000*r.FirstLoss {
			return diverged(fmt.Sprintf("the loss rose from %.3g to %.3g", r.FirstLoss, end), r.stepper.Steps)
		}
		return nil
	}
	guessing := math.Log(float64(len(set.Info().Classes)))
	start := max(r.FirstLoss, guessing)
	i := slices.IndexFunc(kept, func(e Epoch) bool { return e.Loss > 10*start })
	if i >= 0 && end > 0.9*guessing {
		return diverged(fmt.Sprintf("the loss rose from %.3g to %.3g, and is still %.3g", start, kept[i].Loss, end), r.stepper.Steps)
	}
	return nil
}
