package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/quern/quern/ensemble"
	"github.com/quern/quern/report"
	"github.com/quern/quern/train"
)

// results presents finished trials.
type results struct {
	*experiment
	trials []*trial

	// order lists the classes from hard to easy, by the first member's class errors. Those
	// do not come from the test set: the classes that did worst there did so partly by
	// chance, and would seem to gain from any change at all.
	order   []int
	classes []string        // their names
	errors  []report.Series // their test errors in percent: the first member's, then each trial's
}

func newResults(x *experiment, trials []*trial) *results {
	r := &results{experiment: x, trials: trials}
	first := trials[0].model.Members[0].ClassErrors
	for class := range first {
		r.order = append(r.order, class)
	}
	slices.SortStableFunc(r.order, func(a, b int) int { return cmp.Compare(first[b], first[a]) })
	for _, class := range r.order {
		r.classes = append(r.classes, x.Train.Info().Classes[class])
	}
	r.errors = append(r.errors, r.series("first member", trials[0].test[0].ClassErrors(), 100))
	for _, t := range trials {
		r.errors = append(r.errors, r.series(t.name, t.test[len(t.test)-1].ClassErrors(), 100))
	}
	return r
}

// series scales values and sorts them from the hardest class to the easiest.
func (r *results) series(name string, values []float64, scale float64) report.Series {
	s := report.Series{Name: name}
	for _, class := range r.order {
		s.Values = append(s.Values, scale*values[class])
	}
	return s
}

// hardest returns the places in order of the ten hardest classes that have test images.
func (r *results) hardest() (places []int) {
	for i, e := range r.errors[0].Values {
		if len(places) < 10 && !math.IsNaN(e) {
			places = append(places, i)
		}
	}
	return places
}

// isMain reports whether t is class boosting at the -mu, not a baseline or part of a sweep.
func (r *results) isMain(t *trial) bool {
	return t.method == ensemble.ClassBoost && t.mu == r.flags.mu
}

func (r *results) tables() string {
	var b strings.Builder
	row := func(name string, values []float64, format string) {
		fmt.Fprintf(&b, "%-32s", name)
		for _, v := range values {
			fmt.Fprintf(&b, format, v)
		}
		b.WriteByte('\n')
	}

	fmt.Fprintf(&b, "%-32s", "Test error (%)")
	for t := range max(r.flags.members, 4) {
		fmt.Fprintf(&b, "%8s", fmt.Sprint("T=", t+1))
	}
	b.WriteByte('\n')
	for _, t := range r.trials {
		row(t.name, percentWrong(t.test), "%8.2f")
	}
	for _, p := range paper(r.model) {
		row("paper: "+p.name, p.errors, "%8.2f")
	}

	fmt.Fprintf(&b, "\nThe hardest classes for the first member, ranked on %s\n%-32s", r.validation(), "Test error (%)")
	for _, s := range r.errors {
		fmt.Fprintf(&b, "%14s", s.Name)
	}
	b.WriteByte('\n')
	hardest, means := r.hardest(), make([]float64, len(r.errors))
	for _, place := range hardest {
		var values []float64
		for i, s := range r.errors {
			values = append(values, s.Values[place])
			means[i] += s.Values[place] / float64(len(hardest))
		}
		row(strconv.Quote(r.classes[place]), values, "%14.1f")
	}
	row("mean", means, "%14.1f")
	return b.String()
}

func (r *results) writeJSON(w io.Writer) error {
	fields, sweep := map[string]any{}, map[string][]float64{}
	for _, t := range r.trials {
		switch errors := percentWrong(t.test); {
		case t.method != ensemble.ClassBoost:
			fields[t.name+"_errors"] = errors
		case r.isMain(t):
			fields["errors"] = errors
			fallthrough
		default:
			sweep[fmt.Sprint(t.mu)] = errors
		}
	}
	if r.flags.sweep {
		fields["errors_by_mu"] = sweep
	}
	var hardest []map[string]any
	for _, place := range r.hardest() {
		after := map[string]float64{}
		for _, s := range r.errors[1:] {
			after[s.Name] = round(s.Values[place])
		}
		hardest = append(hardest, map[string]any{"class": r.classes[place], "before": round(r.errors[0].Values[place]), "after": after})
	}
	fields["hardest"] = hardest
	return json.NewEncoder(w).Encode(fields)
}

// save writes each trial's model, and the plots.
func (r *results) save(folder string) error {
	for _, t := range r.trials {
		modelName, plotName := t.name+".quern", t.name+"-weights.png"
		if r.isMain(t) {
			modelName, plotName = "model.quern", "weights.png"
		}
		model, err := t.model.Freeze()
		if err != nil {
			return err
		}
		if err := model.Save(filepath.Join(folder, modelName)); err != nil {
			return err
		}
		if t.method == ensemble.ClassBoost {
			if err := r.plotWeights(filepath.Join(folder, plotName), t); err != nil {
				return err
			}
		}
	}
	return r.plotAccuracy(filepath.Join(folder, "accuracy.png"))
}

func (r *results) plotWeights(path string, t *trial) error {
	var rounds []report.Series
	for i, m := range t.model.Members {
		rounds = append(rounds, r.series(fmt.Sprint("member ", i+1), m.ClassWeights, float64(len(r.order))))
	}
	return report.ByClass(path, "Class weights, from hard to easy", "weight (mean 1)", r.classes, rounds...)
}

func (r *results) plotAccuracy(path string) error {
	accuracies := make([]report.Series, len(r.errors))
	for i, s := range r.errors {
		accuracies[i].Name = s.Name
		for _, e := range s.Values {
			accuracies[i].Values = append(accuracies[i].Values, 100-e)
		}
	}
	return report.ByClass(path, "Test accuracy, from hard to easy as ranked on "+r.validation(), "accuracy (%)", r.classes, accuracies...)
}

func percentWrong(metrics []*train.Metrics) (errors []float64) {
	for _, m := range metrics {
		errors = append(errors, round(100*(1-m.Accuracy())))
	}
	return errors
}

// round drops the noise of binary fractions from a percentage.
func round(percent float64) float64 { return math.Round(percent*1e6) / 1e6 }
