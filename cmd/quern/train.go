package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/quern/quern/data"
	"github.com/quern/quern/data/download"
	"github.com/quern/quern/data/sample"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/report"
	"github.com/quern/quern/train"
)

type trainCmd struct {
	Data  string `arg:"" optional:"" help:"A folder or zip of class folders, or a folder of idx, CIFAR or SVHN files. By default, a built-in sample of Fashion-MNIST."`
	Model string `placeholder:"NAME" help:"The network, by default cnn: ${models}."`
	Out   string `placeholder:"FILE" help:"Save the trained model, as .quern, .onnx or .safetensors."`
	Seed  uint64 `placeholder:"N" help:"Seed of everything random."`
	JSON  bool   `help:"Write the result as one line of JSON."`
	plotFlags

	Test           string  `group:"Data" placeholder:"DATA" help:"The test set. By default DATA's own, or else a stratified fifth of it."`
	Validation     float64 `group:"Data" placeholder:"FRACTION" help:"Hold out this much of the training set, and score it after every epoch."`
	Patience       int     `group:"Data" placeholder:"N" help:"Stop after N epochs without better validation, and keep the best epoch."`
	Download       bool    `group:"Data" help:"Take DATA as the name of a public data set to fetch: ${downloads}."`
	SkipUnreadable bool    `group:"Data" help:"Leave out images that cannot be read."`

	Images      imageFlags      `embed:"" group:"Preprocessing"`
	Recipe      recipe          `embed:"" group:"Recipe (the defaults depend on the model)"`
	Start       startFlags      `embed:"" group:"Starting from a trained model"`
	Checkpoints checkpointFlags `embed:"" group:"Checkpoints"`
}

type trainResult struct {
	score
	ISA     string        `json:"isa"`
	Model   string        `json:"model"`
	Threads int           `json:"threads"`
	Seconds float64       `json:"seconds"`
	History train.History `json:"history"`
}

func (cmd *trainCmd) Run(ctx context.Context, c *console, l limits) error {
	began := time.Now()
	if err := cmd.check(c); err != nil {
		return err
	}
	from, err := cmd.Start.load(l, cmd.Model, cmd.Images)
	if err != nil {
		return err
	}
	sets, err := cmd.open(ctx, c, l.data(from.options))
	if err != nil {
		return err
	}
	fit, err := from.prepare(c, sets.Train.Info(), cmd.Seed)
	if err != nil {
		return err
	}
	cmd.describe(c, sets)

	recipe := cmd.Recipe.complete(cmd.Model, cmd.Start.tunesAll(), sets.Train.Info().Shape[0] == 3)
	config := recipe.config(sets.Train)
	config.Seed, config.Validation, config.Patience = cmd.Seed, sets.Validation, cmd.Patience
	config.Tags = from.tags()
	if err := cmd.Checkpoints.attach(c, &config); err != nil {
		return err
	}
	if hasContents(cmd.Out) {
		c.note("the trained model will replace %s", cmd.Out)
	}
	progress := report.NewProgress(c.stderr)
	config.OnStep, config.OnEpoch = progress.Step, progress.Epoch
	c.note("training %s with %s on %d threads: %v", cmd.Model, simd.Tier(), runtime.GOMAXPROCS(0), recipe)
	trained, err := fit(ctx, sets.Train, config)
	progress.Clear()
	cmd.Checkpoints.advise(c)
	if err != nil {
		return err
	}
	if cmd.Patience > 0 {
		c.note("kept epoch %d, the best in validation", trained.History.Best().Number)
	}
	m, err := trained.Freeze()
	if err != nil {
		return err
	}

	// The model is saved first, and the test set is seen only now, by the model as saved.
	if cmd.Out != "" {
		if err := saveModel(cmd.Out, m); err != nil {
			return err
		}
		c.note("saved %s", cmd.Out)
	}
	if m, err = m.WithLimits(l.model()); err != nil {
		return err
	}
	metrics, err := train.Evaluate(ctx, m, sets.Test)
	if err != nil {
		return err
	}
	result := trainResult{newScore(metrics, m.Classes()), simd.Tier(), cmd.Model, runtime.GOMAXPROCS(0), time.Since(began).Seconds(), trained.History}
	if cmd.JSON {
		c.json(result)
	} else {
		c.result("test %v, in %.1f s with %s", result.score, result.Seconds, result.ISA)
	}
	if err := cmd.draw(trained.History, metrics, m.Classes()); err != nil {
		return err
	}
	return cmd.Checkpoints.finish()
}

// check settles the defaults and finds every mistake that it can before any slow work.
func (cmd *trainCmd) check(c *console) error {
	switch {
	case cmd.Start.Backbone != "" && cmd.Model != "":
		return errors.New("--backbone is the network, so it takes no --model")
	case cmd.Start.Backbone != "":
		cmd.Model = head
	case cmd.Model == head:
		return errors.New("a head needs a --backbone")
	}
	cmd.Model = cmp.Or(cmd.Model, "cnn")
	switch {
	case !(cmd.Validation >= 0 && cmd.Validation < 1):
		return fmt.Errorf("--validation must be a fraction below 1, not %v", cmd.Validation)
	case cmd.Patience < 0:
		return fmt.Errorf("--patience must be at least 0, not %d", cmd.Patience)
	}
	if err := cmp.Or(cmd.Recipe.complete(cmd.Model, false, false).check(), cmd.Start.check()); err != nil {
		return err
	}
	if err := cmd.prepare(cmd.Data, cmd.Test); err != nil { // first, as the model may be meant to go into that folder
		return err
	}
	if cmd.Out != "" {
		if err := checkModelOutput(cmd.Out, cmd.Start.From, cmd.Start.Backbone); err != nil {
			return err
		}
	}
	return cmd.Checkpoints.choose(c, cmd.Out, cmd.Start.From, cmd.Start.Backbone, cmd.Data, cmd.Test)
}

// open reads the data, with a validation part if one is wanted.
func (cmd *trainCmd) open(ctx context.Context, c *console, opts data.Options) (*data.Sets, error) {
	opts.Test, opts.Seed, opts.SkipUnreadable = cmd.Test, cmd.Seed, cmd.SkipUnreadable
	opts.OnImages = c.counter("reading images")
	sets, err := cmd.read(ctx, c, opts)
	if err != nil {
		return nil, err
	}
	switch {
	case sets.Validation != nil && cmd.Validation > 0:
		return nil, fmt.Errorf("%s has a validation part of its own, so it takes no --validation", cmd.Data)
	case sets.Validation == nil && (cmd.Validation > 0 || cmd.Patience > 0):
		if sets.Train, sets.Validation, err = data.Split(sets.Train, cmp.Or(cmd.Validation, 0.1), cmd.Seed); err != nil {
			return nil, fmt.Errorf("validation: %w", err)
		}
	}
	return sets, nil
}

func (cmd *trainCmd) describe(c *console, sets *data.Sets) {
	for _, note := range sets.Notes {
		c.note("%s", note)
	}
	sizes := fmt.Sprintf("%d training", sets.Train.Len())
	if sets.Validation != nil {
		sizes += fmt.Sprintf(", %d validation", sets.Validation.Len())
	}
	info := sets.Train.Info()
	c.note("%s: %s and %d test images, %d×%d×%d, in %d classes", cmp.Or(cmd.Data, "the built-in sample of Fashion-MNIST"),
		sizes, sets.Test.Len(), info.Shape[0], info.Shape[1], info.Shape[2], len(info.Classes))
}

func (cmd *trainCmd) read(ctx context.Context, c *console, opts data.Options) (*data.Sets, error) {
	switch {
	case cmd.Download:
		folder, err := download.Fetch(ctx, cmd.Data, "")
		if err != nil {
			return nil, err
		}
		c.note("%s is in %s", cmd.Data, folder)
		return data.Open(ctx, folder, opts)
	case cmd.Data == "":
		return sample.Open(ctx, opts)
	}
	return data.Open(ctx, cmd.Data, opts)
}
