package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/report"
	"github.com/quern/quern/train"
	"github.com/quern/quern/triplet"
)

// An experiment is the data and the setting that the flags ask for.
type experiment struct {
	flags options
	setting
	backbone *infer.Model // or nil

	// The gallery is what test images are compared with: the training images, or with
	// -unseen those of the classes that training leaves out.
	train, validation, gallery, test part

	log io.Writer
}

// A part is some images, and what the network takes of them: themselves, or their features.
type part struct{ images, input data.Dataset }

func newExperiment(ctx context.Context, o options, log io.Writer) (*experiment, error) {
	x := &experiment{flags: o, log: log}
	sets, err := x.open(ctx)
	if err != nil {
		return nil, err
	}
	training, validation, test := sets.Train, sets.Validation, sets.Test
	if o.limit > 0 {
		training = data.Slice(training, 0, min(o.limit, training.Len()))
	}
	if o.holdOut != 0 {
		if training, validation, err = data.Split(training, o.holdOut, o.Seed); err != nil {
			return nil, err
		}
	}
	gallery := training
	if o.unseen {
		n := len(training.Info().Classes)
		training, validation = someClasses(training, 0, n/2), someClasses(validation, 0, n/2)
		gallery, test = someClasses(gallery, n/2, n), someClasses(test, n/2, n)
		if min(training.Len(), gallery.Len(), test.Len()) == 0 {
			return nil, errors.New("-unseen needs training images of both halves of the classes, and test images of the second")
		}
	}
	x.setting = o.choose(training)

	for p, images := range map[*part]data.Dataset{&x.train: training, &x.validation: validation, &x.test: test} {
		if *p, err = x.newPart(ctx, images); err != nil {
			return nil, err
		}
	}
	if x.gallery = x.train; o.unseen {
		x.gallery, err = x.newPart(ctx, gallery)
	}
	return x, err
}

func (x *experiment) open(ctx context.Context) (*data.Sets, error) {
	o := x.flags
	options := data.Options{Test: o.test}
	if o.backbone != "" {
		model, err := infer.Load(o.backbone)
		if err != nil {
			return nil, err
		}
		if options.Preprocess = model.Preprocess(); options.Preprocess == nil {
			return nil, errors.New("the backbone does not say how to prepare images: give quern convert its --mean and --std")
		}
		if x.backbone, err = model.Features(o.layer); err != nil {
			return nil, err
		}
	}
	return o.Open(ctx, options, x.log)
}

// newPart runs the backbone, if there is one, once for the whole experiment.
func (x *experiment) newPart(ctx context.Context, images data.Dataset) (part, error) {
	if images == nil || x.backbone == nil {
		return part{images, images}, nil
	}
	x.logf("running the backbone on %d images", images.Len())
	features, err := train.Embed(ctx, x.backbone, images)
	return part{images, features}, err
}

// build returns an untrained network, without the scaling to length 1 that Fit adds.
func (x *experiment) build(seed uint64, outputs int) layers.Module {
	rng, inputs := rand.New(rand.NewPCG(seed, 0)), x.train.input.Info().Shape[0]
	if x.backbone != nil {
		return layers.NewLinear(rng, inputs, outputs)
	}
	options := x.network
	options.Outputs = outputs
	net := models.Triplet(rng, inputs, options)
	return net[:len(net)-1]
}

// fit trains the embedder, or resumes the run in the output folder.
func (x *experiment) fit(ctx context.Context) (*triplet.Model, error) {
	config := x.config(x.flags.Seed)
	progress := report.NewProgress(x.log)
	defer progress.Clear()
	config.Train.Validation, config.Train.OnStep, config.Train.OnEpoch = x.validation.input, progress.Step, progress.Epoch
	if out := x.flags.Out; out != "" {
		if err := os.MkdirAll(out, 0o777); err != nil {
			return nil, err
		}
		config.Train.Checkpoint, config.Train.Resume = filepath.Join(out, "run.ckpt"), true
	}
	x.logf("%d epochs on %d images of %d classes", x.epochs, x.train.input.Len(), len(x.train.input.Info().Classes))
	return triplet.Fit(ctx, x.build(x.flags.Seed, x.network.Outputs), x.train.input, config)
}

func (x *experiment) logf(format string, args ...any) {
	_, _ = fmt.Fprintf(x.log, format+"\n", args...)
}

// someClasses returns the samples of set, which may be nil, with labels from lo to hi-1.
func someClasses(set data.Dataset, lo, hi int) data.Dataset {
	if set == nil {
		return nil
	}
	var indices []int
	for i, label := range data.Labels(set) {
		if label >= lo && label < hi {
			indices = append(indices, i)
		}
	}
	return classRange{data.Subset(set, indices), lo, hi}
}

// A classRange numbers its classes from 0.
type classRange struct {
	data.Dataset
	lo, hi int
}

func (c classRange) Label(i int) int { return c.Dataset.Label(i) - c.lo }

func (c classRange) Info() data.Info {
	info := c.Dataset.Info()
	info.Classes = info.Classes[c.lo:c.hi]
	return info
}
