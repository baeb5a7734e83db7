package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/quern/quern/data"
)

const resultsFile = "results.json"

// results are the test accuracies of the finished runs, in percent, by variant.
type results struct {
	Settings settings             `json:"settings"`
	Accuracy map[string][]float64 `json:"accuracy"` // by seed
	Curves   map[string][]float64 `json:"curves"`   // by epoch, for the first seed
}

// settings must be the same for runs to share a folder.
type settings struct {
	Version int    `json:"version"`
	Train   string `json:"train"` // fingerprints, which cover the image size
	Test    string `json:"test"`
	Epochs  int    `json:"epochs"`
	Seed    uint64 `json:"seed"`
}

// loadResults returns the results in the -out folder, if any.
func (x *experiment) loadResults() (*results, error) {
	r := &results{Accuracy: map[string][]float64{}, Curves: map[string][]float64{}}
	if x.Out == "" {
		return r, nil
	}
	trainPrint, trainErr := data.Fingerprint(x.Train)
	testPrint, testErr := data.Fingerprint(x.Test)
	if err := errors.Join(trainErr, testErr, os.MkdirAll(x.Out, 0o777)); err != nil {
		return nil, err
	}
	want, path := settings{1, trainPrint, testPrint, x.epochs, x.Seed}, filepath.Join(x.Out, resultsFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		r.Settings = want
		return r, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, r); err != nil || r.Accuracy == nil || r.Curves == nil {
		return nil, fmt.Errorf("%s is damaged, or is not this program's: choose another -out", path)
	}
	if r.Settings != want {
		return nil, fmt.Errorf("%s holds runs with another -data, -size, -epochs or -seed: choose another -out", path)
	}
	return r, nil
}

// saveResults replaces the file whole, so that a kill loses only the run under way.
func (x *experiment) saveResults() error {
	if x.Out == "" {
		return nil
	}
	text, err := json.Marshal(x.results)
	if err != nil {
		return err
	}
	path := filepath.Join(x.Out, resultsFile)
	if err := os.WriteFile(path+".new", text, 0o666); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// accuracies returns v's for the seeds that were asked for: the folder may hold more.
func (x *experiment) accuracies(v variant) []float64 { return x.results.Accuracy[v.name][:x.seeds] }

func (x *experiment) format(tables []table) string {
	var b strings.Builder
	fmt.Fprintf(&b, "Test accuracy (%%) after %d epochs; seeds: %d\n", x.epochs, x.seeds)
	b.WriteString("± is a standard deviation, and for a difference its standard error, paired by seed\n")
	row := func(name, accuracy, difference, paper string) {
		line := fmt.Sprintf("  %-18s%14s%26s%18s", name, accuracy, difference, paper)
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	spread := func(format string, mean, deviation float64) string {
		if x.seeds == 1 {
			return fmt.Sprintf(format, mean)
		}
		return fmt.Sprintf(format+" ± %.2f", mean, deviation)
	}
	for _, t := range tables {
		fmt.Fprintf(&b, "\n%s\n", t.title)
		base := t.variants[0]
		row("", "accuracy", "against "+base.name, "paper, on Corel")
		for _, v := range t.variants {
			var difference string
			if v != base {
				mean, deviation := stat.MeanStdDev(floats.SubTo(make([]float64, x.seeds), x.accuracies(v), x.accuracies(base)), nil)
				difference = spread("%+.2f", mean, stat.StdErr(deviation, float64(x.seeds)))
			}
			mean, deviation := stat.MeanStdDev(x.accuracies(v), nil)
			row(v.name, spread("%.2f", mean, deviation), difference, v.paper)
		}
	}
	return b.String()
}

func (x *experiment) writeJSON(w io.Writer, tables []table) error {
	means, bySeed := map[string]float64{}, map[string][]float64{}
	for _, v := range variantsOf(tables) {
		means[v.name], bySeed[v.name] = round(stat.Mean(x.accuracies(v), nil)), x.accuracies(v)
	}
	return json.NewEncoder(w).Encode(map[string]any{"accuracy": means, "accuracy_by_seed": bySeed})
}
