package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/pretrain"
	"github.com/quern/quern/report"
	"github.com/quern/quern/train"
	"github.com/quern/quern/vision"
)

// An experiment is what all runs have in common, and their results so far.
type experiment struct {
	options
	*data.Sets
	results *results
	log     io.Writer
}

func newExperiment(ctx context.Context, o options, log io.Writer) (_ *experiment, err error) {
	size, epochs := 48, 50
	if o.Data == "" {
		size, epochs = 28, 6
	}
	o.size, o.epochs = cmp.Or(o.size, size), cmp.Or(o.epochs, epochs)
	switch {
	case o.seeds < 1:
		return nil, fmt.Errorf("-seeds must be at least 1, not %d", o.seeds)
	case o.epochs < 2:
		return nil, fmt.Errorf("-epochs must be at least 2, one for each stage, not %d", o.epochs)
	case o.size < 8 || o.size > 512:
		return nil, fmt.Errorf("-size must be from 8 to 512, not %d", o.size)
	}

	x := &experiment{options: o, log: log}
	if x.Sets, err = o.Open(ctx, data.Options{Size: o.size, Fit: vision.Pad}, log); err != nil {
		return nil, err
	}
	x.results, err = x.loadResults()
	return x, err
}

// measure runs v with each seed that has no result yet.
func (x *experiment) measure(ctx context.Context, v variant) error {
	for i := len(x.results.Accuracy[v.name]); i < x.seeds; i++ {
		seed := x.Seed + uint64(i)
		accuracy, err := x.trial(ctx, v, seed)
		if err != nil {
			return fmt.Errorf("%s, seed %d: %w", v.name, seed, err)
		}
		x.logf("%s, seed %d: %.2f%%", v.name, seed, accuracy)
		x.results.Accuracy[v.name] = append(x.results.Accuracy[v.name], accuracy)
		if err := x.saveResults(); err != nil {
			return err
		}
	}
	return nil
}

// trial trains v and returns its test accuracy after the last epoch. The seed alone fixes the
// split, the initial weights and the batches, so runs of one seed can be compared as pairs.
func (x *experiment) trial(ctx context.Context, v variant, seed uint64) (_ float64, err error) {
	set, test := x.Train, x.Test
	if x.All != nil {
		if set, test, err = data.Split(x.All, 0.2, seed); err != nil {
			return 0, err
		}
	}
	info := set.Info()
	net := models.AttentionCNN(rand.New(rand.NewPCG(seed, 0)), info.Shape[0], x.size, x.size, len(info.Classes), v.network)

	progress := report.NewProgress(x.log)
	defer progress.Clear()
	config := train.Config{Epochs: x.epochs, BatchSize: 100, Seed: seed, Augment: v.augment, OnStep: progress.Step}
	shown := x.Out != "" && seed == x.Seed && slices.Contains(mainTable.variants, v)
	var curve []float64
	if shown {
		config.OnEpoch = func(train.Epoch) error {
			accuracy, err := percentRight(ctx, net, test)
			curve = append(curve, accuracy)
			return err
		}
	}
	var trained *train.Model
	if v.method == "" {
		trained, err = train.Fit(ctx, net, set, config)
	} else {
		trained, err = pretrain.Fit(ctx, net, set, pretrain.Config{Method: v.method, Background: v.background, Train: config})
	}
	if err != nil {
		return 0, err
	}
	if shown {
		x.results.Curves[v.name] = curve
		if err := x.saveModel(v, trained); err != nil {
			return 0, err
		}
	}
	return percentRight(ctx, net, test)
}

func percentRight(ctx context.Context, net layers.Module, test data.Dataset) (float64, error) {
	m, err := train.Evaluate(ctx, net, test)
	if err != nil {
		return 0, err
	}
	return round(100 * m.Accuracy()), nil
}

// round drops the noise of binary fractions from a percentage.
func round(percent float64) float64 { return math.Round(percent*1e6) / 1e6 }

func (x *experiment) saveModel(v variant, trained *train.Model) error {
	name := v.name
	if v == bgcnn {
		name = "model"
	}
	model, err := trained.Freeze()
	if err != nil {
		return err
	}
	return model.Save(filepath.Join(x.Out, name+".quern"))
}

func (x *experiment) logf(format string, args ...any) {
	_, _ = fmt.Fprintf(x.log, format+"\n", args...)
}
