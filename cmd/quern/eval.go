package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/atomicfile"
	"github.com/quern/quern/report"
	"github.com/quern/quern/train"
)

type evalCmd struct {
	Model          string `arg:"" help:"A .quern or .onnx file."`
	Data           string `arg:"" help:"Labelled images. Of data in several parts, the test part is used."`
	JSON           bool   `help:"Write the result as one line of JSON."`
	SkipUnreadable bool   `help:"Leave out images that cannot be read."`
	plotFlags
	Images imageFlags `embed:"" group:"Preprocessing, where the model does not record it"`
	classFlags
}

func (cmd *evalCmd) Run(ctx context.Context, c *console, l limits) error {
	m, err := cmd.Images.loadForImages(l, cmd.Model)
	if err != nil {
		return err
	}
	if m, err = cmd.name(l, m); err != nil {
		return err
	}
	if err := cmd.prepare(cmd.Data); err != nil {
		return err
	}
	sets, err := data.OpenTest(ctx, cmd.Data, l.data(data.Options{
		Preprocess: m.Preprocess(), Classes: m.Classes(),
		SkipUnreadable: cmd.SkipUnreadable, OnImages: c.counter("reading images"),
	}))
	if err != nil {
		return err
	}
	classes := sets.Test.Info().Classes
	if len(m.Classes()) == 0 {
		// A missing folder would shift every later label.
		if out := m.Outputs()[0]; len(out.Shape) != 2 || out.Shape[1] != len(classes) {
			return fmt.Errorf("%s names no classes, and its output %s does not fit the data's %d: name them with --classes FILE",
				cmd.Model, describePort(out), len(classes))
		}
		c.note("%s names no classes: took its outputs to mean %s", cmd.Model, some(classes))
	}
	for _, note := range sets.Notes {
		c.note("%s", note)
	}
	metrics, err := train.Evaluate(ctx, m, sets.Test)
	if err != nil {
		return err
	}

	s := newScore(metrics, classes)
	if cmd.JSON {
		c.json(s)
	} else {
		c.result("%v", s)
	}
	return cmd.draw(nil, metrics, classes)
}

// A score is the result of train and of eval.
type score struct {
	Accuracy    float64            `json:"accuracy"`
	Count       int                `json:"count"`
	Top5        *float64           `json:"top5,omitempty"`
	ClassErrors map[string]float64 `json:"class_errors"` // of the classes that have images
}

func newScore(m *train.Metrics, classes []string) score {
	s := score{Accuracy: m.Accuracy(), Count: m.Count(), ClassErrors: map[string]float64{}}
	if len(classes) > 5 {
		s.Top5 = new(m.TopK(5))
	}
	for class, rate := range m.ClassErrors() {
		if !math.IsNaN(rate) {
			s.ClassErrors[classes[class]] = rate
		}
	}
	return s
}

func (s score) String() string {
	text := fmt.Sprintf("accuracy %.2f%% (%.0f of %d)", 100*s.Accuracy, s.Accuracy*float64(s.Count), s.Count)
	if s.Top5 != nil {
		text += fmt.Sprintf(", top-5 %.2f%%", 100**s.Top5)
	}
	return text
}

type plotFlags struct {
	Plots      string `placeholder:"DIR" help:"Draw the confusion matrix, and a run's loss and accuracy, into this folder."`
	PlotFormat string `enum:"png,svg" default:"png" help:"png or svg."`
}

func (f plotFlags) path(name string) string { return filepath.Join(f.Plots, name+"."+f.PlotFormat) }

// prepare makes the folder, so that a bad one is found before the work is done.
func (f plotFlags) prepare(sets ...string) error {
	if f.Plots == "" {
		return nil
	}
	for _, set := range sets {
		if set != "" && within(f.Plots, set) {
			return fmt.Errorf("--plots %s is inside the data %s, where the plots would count as its images: choose a folder outside it", f.Plots, set)
		}
	}
	if err := os.MkdirAll(f.Plots, 0o777); err != nil {
		return err
	}
	return atomicfile.Check(f.path("confusion"))
}

func (f plotFlags) draw(h train.History, m *train.Metrics, classes []string) error {
	if f.Plots == "" {
		return nil
	}
	err := report.Confusion(f.path("confusion"), m.Confusion(), classes)
	if err != nil || len(h) == 0 {
		return err
	}
	if err := report.Loss(f.path("loss"), h); err != nil {
		return err
	}
	return report.Accuracy(f.path("accuracy"), h)
}
