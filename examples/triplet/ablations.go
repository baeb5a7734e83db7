package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/quern/quern/train"
	"github.com/quern/quern/triplet"
)

// An ablation is a variant of the method. All take the same number of steps.
type ablation struct {
	Name      string    `json:"name"`
	Errors    []percent `json:"errors"` // by seed
	Collapsed int       `json:"collapsed"`

	positives, negatives         int
	noCentres, wholeSet, softmax bool
	paper                        string // its error on CIFAR-10
}

// ablate runs each variant for each seed, and writes the table.
func (x *experiment) ablate(ctx context.Context, w io.Writer) error {
	ablations := []*ablation{
		{Name: "2×2, centres", positives: 2, negatives: 2, paper: "4.28"},
		{Name: "1×1, centres", positives: 1, negatives: 1, paper: "4.74"},
		{Name: "1×2, centres", positives: 1, negatives: 2, paper: "4.52"},
		{Name: "2×3, centres", positives: 2, negatives: 3, paper: "4.29"},
		{Name: "2×2, no centres", positives: 2, negatives: 2, noCentres: true},
		{Name: "1×1, no centres", positives: 1, negatives: 1, noCentres: true},
		{Name: "2×2, centres, whole set", positives: 2, negatives: 2, wholeSet: true},
		{Name: "softmax head", softmax: true},
	}
	var table strings.Builder
	fmt.Fprintf(&table, "%-24s %14s %10s %19s\n", "", "test error, %", "collapsed", "paper, on CIFAR-10")
	var means []float64
	for _, a := range ablations {
		var all []float64
		for i := range uint64(x.flags.seeds) {
			accuracy, err := x.try(ctx, a, x.flags.Seed+i)
			if err != nil {
				return fmt.Errorf("%s: %w", a.Name, err)
			}
			x.logf("%s, seed %d: %.2f%%", a.Name, x.flags.Seed+i, 100*(1-accuracy))
			all, a.Errors = append(all, 100*(1-accuracy)), append(a.Errors, percent(100*(1-accuracy)))
		}
		mean, deviation := stat.MeanStdDev(all, nil)
		means = append(means, mean)
		text := fmt.Sprintf("%.2f", mean)
		if len(all) > 1 {
			text += fmt.Sprintf(" ± %.2f", deviation)
		}
		fmt.Fprintf(&table, "%-24s %14s %10d %19s\n", a.Name, text, a.Collapsed, a.paper)
	}
	if x.flags.JSON {
		return json.NewEncoder(w).Encode(map[string]any{"error": percent(means[0]), "ablations": ablations})
	}
	_, err := io.WriteString(w, table.String())
	return err
}

// try returns the test accuracy of one run.
func (x *experiment) try(ctx context.Context, a *ablation, seed uint64) (accuracy float64, err error) {
	set, config := x.train.input, x.config(seed)
	model := x.build(seed, x.network.Outputs)
	if a.softmax {
		model = x.build(seed, len(set.Info().Classes))
		if config.Train.Sampler, err = config.Batches.Sampler(set); err == nil {
			_, err = train.Fit(ctx, model, set, config.Train)
		}
	} else {
		config.Loss.Positives, config.Loss.Negatives = a.positives, a.negatives
		config.Loss.NoCentres, config.WholeSet = a.noCentres, a.wholeSet
		var fitted *triplet.Model
		if fitted, err = triplet.Fit(ctx, model, set, config); errors.Is(err, triplet.ErrCollapsed) {
			a.Collapsed, err = a.Collapsed+1, nil
		}
		if err == nil {
			model = fitted.Head()
		}
	}
	if err != nil {
		return 0, err
	}
	metrics, err := train.Evaluate(ctx, model, x.test.input)
	if err != nil {
		return 0, err
	}
	return metrics.Accuracy(), nil
}
