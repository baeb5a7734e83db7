package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/plot/plotter"

	"github.com/quern/quern/internal/metal/ints"
)

// A tally counts a class's images, those that were given the class, and those in both.
type tally struct{ images, given, hits int }

func (t tally) row(name string) row {
	share := func(a, b int) float64 { return float64(a) / float64(b) }
	f1 := share(2*t.hits, t.images+t.given)
	r := row{name, []string{
		strconv.Itoa(t.images), strconv.Itoa(t.images - t.hits), strconv.Itoa(t.given - t.hits),
		percent(share(t.hits, t.given)), percent(share(t.hits, t.images)), percent(f1),
	}, f1}
	if t.images == 0 { // it says little of the model
		r.merit = 2 - float64(min(t.given, 1))/2
	}
	return r
}

var tallyHead = []string{"Images", "Missed", "Wrongly given", "Precision", "Recall", "F1"}

// classes fills in the results for one class an image.
func (p Page) classes(v *view) {
	tallies, confusions := make([]tally, len(p.Classes)), map[pair]int{}
	var c calibration
	for i := range p.Metrics.Count() {
		label, predicted, confidence := p.Metrics.Result(i)
		tallies[label].images++
		tallies[predicted].given++
		confusions[pair{label, predicted}]++
		if c.add(confidence, label == predicted); label == predicted {
			tallies[label].hits++
			continue
		}
		v.offer(i, predicted, confidence, func() (string, string, string) {
			return p.Classes[predicted], percent(confidence) + ", but it is", p.Classes[label]
		})
	}
	v.Facts = []fact{{"Accuracy", percent(p.Metrics.Accuracy())}}
	if len(p.Classes) > 5 {
		v.Facts = append(v.Facts, fact{"Top-5", percent(p.Metrics.TopK(5))})
	}
	c.show(v, "probability of the answer (%)", "answers that are right (%)")
	v.Matrix = newMatrix(confusions, tallies, p.Classes)
	v.Table = table{Title: "By class", Head: slices.Concat([]string{"Class"}, tallyHead)}
	for class, t := range tallies {
		v.Table.Rows = append(v.Table.Rows, t.row(p.Classes[class]))
	}
}

// labels fills in the results for several labels an image.
func (p Page) labels(v *view) {
	tallies := make([]tally, len(p.Classes))
	var c calibration
	for i := range p.Metrics.Count() {
		logits, targets := p.Metrics.Outputs(i)
		worst, gravity := -1, -1.0
		for k, logit := range logits {
			has, given, t := targets[k] > 0.5, logit > 0, &tallies[k]
			c.add(sigmoid(logit), has)
			t.images, t.given, t.hits = t.images+one(has), t.given+one(given), t.hits+one(has && given)
			if sure := math.Abs(float64(logit)); has != given && sure > gravity {
				worst, gravity = k, sure
			}
		}
		if worst < 0 {
			continue
		}
		v.offer(i, worst, gravity, func() (string, string, string) {
			var truth []string
			for k, target := range targets {
				if target > 0.5 {
					truth = append(truth, p.Classes[k])
				}
			}
			fault := "missed"
			if logits[worst] > 0 {
				fault = "wrongly given"
			}
			return p.Classes[worst], fmt.Sprintf("%s, at %s. It has", fault, percent(sigmoid(logits[worst]))), cmp.Or(strings.Join(truth, ", "), "no label")
		})
	}
	v.Facts = []fact{{"Mean average precision", percent(p.Metrics.MAP())}, {"F1", percent(p.Metrics.F1())}, {"All labels right", percent(p.Metrics.Accuracy())}}
	c.show(v, "probability of a label (%)", "labels that apply (%)")
	v.Table = table{Title: "By label", Head: slices.Concat([]string{"Label"}, tallyHead, []string{"Average precision"})}
	for k, precision := range p.Metrics.AveragePrecisions() {
		r := tallies[k].row(p.Classes[k])
		r.Cells = append(r.Cells, percent(precision))
		v.Table.Rows = append(v.Table.Rows, r)
	}
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

func sigmoid(logit float32) float64 { return 1 / (1 + math.Exp(-float64(logit))) }

// numbers fills in the results for numbers.
func (p Page) numbers(v *view) {
	const mostPlots, mostPoints = 6, 1500
	n := p.Metrics.Count()
	values, truths := make([][]float64, len(p.Classes)), make([][]float64, len(p.Classes))
	for i := range n {
		outputs, targets := p.Metrics.Outputs(i)
		for k := range outputs {
			values[k], truths[k] = append(values[k], float64(outputs[k])), append(truths[k], float64(targets[k]))
		}
	}
	number := func(x float64) string { return fmt.Sprintf("%.5g", x) }
	v.Facts, v.MistakesTitle = []fact{{"Mean absolute error", number(p.Metrics.MAE())}}, "The largest errors"
	v.Table = table{Title: "By column", Head: []string{"Column", "Mean absolute error", "Mean error", "Deviation of the true values", "R²"}}
	units := make([]float64, len(p.Classes)) // in which the columns' errors compare
	for k, absolute := range p.Metrics.AbsoluteErrors() {
		mean, deviation := stat.PopMeanStdDev(truths[k], nil)
		explained, text := stat.RSquaredFrom(values[k], truths[k], nil), "–"
		if units[k] = cmp.Or(deviation, 1); deviation > 0 {
			text = fmt.Sprintf("%.3f", explained)
		}
		v.Table.Rows = append(v.Table.Rows, row{p.Classes[k], []string{number(absolute), number(stat.Mean(values[k], nil) - mean), number(deviation), text}, explained})
		if k < mostPlots {
			var points plotter.XYs
			for i := 0; i < n; i += ints.CeilDiv(n, mostPoints) {
				points = append(points, plotter.XY{X: truths[k][i], Y: values[k][i]})
			}
			v.addPlot(agreement(label(p.Classes[k]), "true", "predicted", points, func(int) float64 { return 1.6 }))
		}
	}
	for i := range n {
		worst, gravity := 0, 0.0
		for k, unit := range units {
			if off := math.Abs(values[k][i]-truths[k][i]) / unit; off > gravity {
				worst, gravity = k, off
			}
		}
		if gravity > 0 {
			v.offer(i, worst, gravity, func() (string, string, string) {
				return p.Classes[worst], number(values[worst][i]) + ", but it is", number(truths[worst][i])
			})
		}
	}
}
