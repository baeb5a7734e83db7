package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/edges/program"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/train"
	"github.com/quern/quern/triplet"
)

// An embedder is a network, how it is trained, and on what.
type embedder struct {
	network models.TripletOptions
	triplet.Config
	model   string  // if set, that network takes the paper's place, in mixed precision
	deep    bool    // deepConvNet takes the model's place, and has its recipe
	limit   int     // if not 0, only the first so many training images are used
	holdOut float64 // the share of them that is held out, and scored after each epoch
	head    bool    // it is one dense layer on a backbone
	unseen  bool    // it trains on the first half of the classes, and is tested on the others
}

var (
	small   = models.TripletOptions{Width: 4, Groups: 2}
	reduced = models.TripletOptions{Width: 8, Groups: 4}

	adamW      = optim.AdamW{LR: 0.003, WeightDecay: 0.05}
	warmCosine = optim.Warmup(0.02, optim.Cosine)
	shiftFlip  = data.Augment{Pad: 4, Flip: true}

	// No Epochs means up to 10, as 300,000 images allow.
	smallEmbedder   = embedder{network: small}
	paperEmbedder   = embedder{Config: triplet.Config{Train: train.Config{Epochs: 310, Augment: shiftFlip}}}
	ablatedEmbedder = embedder{network: small, limit: 10_000, Config: triplet.Config{
		Batches: triplet.Balanced{Steps: 100}, Train: train.Config{Epochs: 4, Optimizer: optim.Adam{LR: 0.003}, Schedule: optim.Cosine},
	}}

	// These were chosen on validation images.
	wideEmbedder = embedder{model: "widenet", network: models.TripletOptions{Outputs: 32}, Config: triplet.Config{
		Loss: triplet.Loss{Positives: 10, Negatives: 20, Margin: 0.3}, Batches: triplet.Balanced{Images: 24},
		Train: train.Config{Epochs: 20, Optimizer: muon(0.8), Schedule: warmCosine, Augment: data.Augment{Pad: 2, Reflect: true}},
	}}
	digitEmbedder = embedder{model: "convnet", network: models.TripletOptions{Outputs: 32}, Config: triplet.Config{
		Loss: triplet.Loss{Positives: 5, Negatives: 10, Margin: 0.8}, Batches: triplet.Balanced{Images: 12},
		Train: train.Config{Epochs: 30, Optimizer: muon(0.2), Schedule: warmCosine, Augment: data.Augment{Rotate: 15, Pad: 2}},
	}}
	mnistEmbedder = embedder{network: reduced, holdOut: 0.02, Config: triplet.Config{
		Loss: triplet.Loss{Positives: 3, Negatives: 4, Margin: 1}, Train: train.Config{Epochs: 11, Optimizer: adamW, Augment: data.Augment{Pad: 2}},
	}}
	cifarEmbedder = embedder{network: models.TripletOptions{Width: 48}, Config: triplet.Config{
		Loss: triplet.Loss{Positives: 5, Negatives: 10, Margin: 0.3}, Batches: triplet.Balanced{Images: 12},
		Train: train.Config{Epochs: 16, Optimizer: muon(0.3), Schedule: warmCosine, Augment: data.Augment{Pad: 2, Reflect: true, Flip: true}},
	}}
	headEmbedder = embedder{network: models.TripletOptions{Outputs: 512}, head: true, unseen: true, Config: triplet.Config{
		Loss: triplet.Loss{Positives: 5, Negatives: 10, Margin: 0.2}, Batches: triplet.Balanced{Steps: 50},
		Train: train.Config{Epochs: 8, Optimizer: optim.Adam{LR: 1e-4}},
	}}
)

func muon(decay float64) optim.Rule { return optim.Muon{LR: 0.005, Momentum: 0.85, WeightDecay: decay} }

var ablations = []struct {
	name     string
	loss     triplet.Loss
	wholeSet bool
}{
	{name: "1x1", loss: triplet.Loss{Positives: 1, Negatives: 1}},
	{name: "1x2", loss: triplet.Loss{Positives: 1, Negatives: 2}},
	{name: "2x2"},
	{name: "2x3", loss: triplet.Loss{Positives: 2, Negatives: 3}},
	{name: "2x2-whole-set", wholeSet: true},
	{name: "2x2-no-centres", loss: triplet.Loss{NoCentres: true}},
	{name: "1x1-no-centres", loss: triplet.Loss{Positives: 1, Negatives: 1, NoCentres: true}},
}

func (e embedder) with(model string) embedder {
	e.model = model
	return e
}

// parts are the sets of an experiment. Test images are compared with the gallery.
type parts struct{ train, validation, gallery, test data.Dataset }

func (e embedder) divide(sets *data.Sets, seed uint64) parts {
	p := parts{train: sets.Train, validation: sets.Validation, test: sets.Test}
	if e.limit > 0 {
		p.train = data.Slice(p.train, 0, min(e.limit, p.train.Len()))
	}
	if e.holdOut > 0 {
		p.train, p.validation = program.Split(p.train, e.holdOut, seed)
	}
	if p.gallery = p.train; e.unseen {
		n := len(p.train.Info().Classes)
		p = parts{train: someClasses(p.train, 0, n/2), gallery: someClasses(p.train, n/2, n), test: someClasses(p.test, n/2, n)}
		if min(p.train.Len(), p.gallery.Len(), p.test.Len()) == 0 {
			program.Failf("unseen classes take training images of both halves of the classes, and test images of the second")
		}
	}
	return p
}

// build returns an untrained network, without the scaling to length 1 that Fit adds, and how to train it.
func (e embedder) build(l *lab, set data.Dataset, seed uint64) (layers.Module, triplet.Config) {
	c := e.Config
	c.Train.Epochs, c.Train.Seed, c.Train.OnStep = cmp.Or(l.epochs, c.Train.Epochs, min(max(300_000/set.Len(), 1), 10)), seed, l.OnStep
	c.Train.Precision = l.precision
	rng, inputs := rand.New(rand.NewPCG(seed, 0)), set.Info().Shape[0]
	switch {
	case e.head:
		return layers.NewLinear(rng, inputs, e.network.Outputs), c
	case e.model != "":
		if c.Train.Precision = autograd.Mixed; e.deep {
			return deepConvNet(rng, inputs, e.network.Outputs), c
		}
		return program.Must(models.New(e.model, rng, set.Info().Shape, e.network.Outputs)), c
	}
	net := models.Triplet(rng, inputs, e.network)
	return net[:len(net)-1], c
}

// plan compares the trained embedder with what needs no training, and with a softmax head.
func (e embedder) plan(ctx context.Context, l *lab) []row {
	images, inputs := l.open(ctx, data.Options{}, e.head)
	p := e.divide(inputs, l.Seed)
	trained := func(ctx context.Context, t trial) []figure {
		model := e.fit(ctx, l, p, t.seed, filepath.Join(t.folder, "run.ckpt"))
		program.Check(program.Must(model.Freeze()).Save(filepath.Join(t.folder, "model.quern")))
		return p.score(ctx, model.Head().Embedder)
	}
	untrained := func(name string, p parts) row {
		_, net := program.Untrained(p.test)
		return row{name, func(ctx context.Context, _ trial) []figure { return p.score(ctx, net) }}
	}
	rows := []row{{"triplet", trained}, untrained("pixels", e.divide(images, l.Seed))}
	if e.head {
		return append(rows, untrained("backbone", p))
	}
	return append(rows, e.softmax(l, p))
}

func (e embedder) fit(ctx context.Context, l *lab, p parts, seed uint64, checkpoint string) *triplet.Model {
	net, c := e.build(l, p.train, seed)
	c.Train.Validation, c.Train.Checkpoint, c.Train.Resume, c.Train.OnEpoch = p.validation, checkpoint, true, l.OnEpoch
	return program.Must(triplet.Fit(ctx, net, p.train, c))
}

// fitSoftmax trains the same network on the same batches, with a class for each output.
func (e embedder) fitSoftmax(ctx context.Context, l *lab, p parts, seed uint64, checkpoint string) layers.Module {
	e.network.Outputs = len(p.train.Info().Classes)
	net, c := e.build(l, p.train, seed)
	if e.model != "" {
		_, usual := l.usual(e.model, p.train, seed)
		c.Train.Smoothing = usual.Smoothing
	}
	c.Train.Sampler, c.Train.Checkpoint, c.Train.Resume = program.Must(c.Batches.Sampler(p.train)), checkpoint, true
	program.Must(train.Fit(ctx, net, p.train, c.Train))
	return net
}

func (e embedder) softmax(l *lab, p parts) row {
	return row{"softmax", func(ctx context.Context, t trial) []figure {
		net := e.fitSoftmax(ctx, l, p, t.seed, filepath.Join(t.folder, "run.ckpt"))
		return []figure{percent("error", 1-accuracy(ctx, net, p.test))}
	}}
}

// score returns the test errors of an embedding, and how well the test images find one another.
func (p parts) score(ctx context.Context, net layers.Module) []figure {
	gallery, test := program.Must(train.Embed(ctx, net, p.gallery)), program.Must(train.Embed(ctx, net, p.test))
	figures := []figure{
		percent("centre error", 1-program.Accuracy(triplet.Classify(triplet.Centres(gallery), test.Vectors, 1), test.Labels)),
		percent("5-NN error", 1-program.Accuracy(triplet.Classify(gallery, test.Vectors, 5), test.Labels)),
	}
	ks := []int{1, 2, 4, 8}
	if found := triplet.Retrieve(test, ks...); found.Queries > 0 {
		for _, k := range ks {
			figures = append(figures, percent(fmt.Sprint("Recall@", k), found.Recall[k]))
		}
		figures = append(figures, percent("MAP@R", found.MAPAtR))
	}
	return figures
}

// ablate compares variants of the loss, and a softmax head on the same batches.
func (e embedder) ablate(ctx context.Context, l *lab) (rows []row) {
	_, inputs := l.open(ctx, data.Options{}, e.head)
	p := e.divide(inputs, l.Seed)
	for _, a := range ablations {
		rows = append(rows, row{a.name, func(ctx context.Context, t trial) []figure {
			net, c := e.build(l, p.train, t.seed)
			c.Loss, c.WholeSet = a.loss, a.wholeSet
			model, err := triplet.Fit(ctx, net, p.train, c)
			collapsed := 1.0
			if !errors.Is(err, triplet.ErrCollapsed) {
				program.Check(err)
				collapsed = 0
			}
			return []figure{percent("error", 1-accuracy(ctx, model.Head(), p.test)), percent("collapsed", collapsed)}
		}})
	}
	return append(rows, e.softmax(l, p))
}

// someClasses returns the samples of set with labels from lo to hi-1.
func someClasses(set data.Dataset, lo, hi int) data.Dataset {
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
