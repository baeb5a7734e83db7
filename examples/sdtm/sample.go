package main

import (
	"context"
	"math/rand/v2"

	"github.com/quern/quern/data"
	"github.com/quern/quern/data/sample"
	"github.com/quern/quern/models"
	"github.com/quern/quern/train"
)

// openSample makes two domains of the built-in sample: 500 of its training images, and
// 500 test images degraded. Unless there is a backbone, the rest train a small one.
func (x *experiment) openSample(ctx context.Context) error {
	if _, err := x.choose([]string{"clean", "degraded"}); err != nil {
		return err
	}
	var opts data.Options
	if x.network != nil {
		opts.Preprocess = x.network.Preprocess()
	}
	sets, err := sample.Open(ctx, opts)
	if err != nil {
		return err
	}
	rest, clean, err := data.Split(sets.Train, 1.0/6, x.Seed)
	if err != nil {
		return err
	}
	_, others, err := data.Split(sets.Test, 0.5, x.Seed)
	if err != nil {
		return err
	}
	x.domains = []*samples{{name: "clean", images: clean}, {name: "degraded", images: degraded{others, x.Seed}}}
	if x.network != nil {
		return nil
	}

	x.log.Printf("training a small backbone on %d other clean images", rest.Len())
	info := rest.Info()
	net := models.CNN(rand.New(rand.NewPCG(x.Seed, 0)), info.Shape[0], info.Shape[1], info.Shape[2], len(info.Classes))
	trained, err := train.Fit(ctx, net, rest, train.Config{Epochs: 3, Seed: x.Seed})
	if err != nil {
		return err
	}
	if x.network, err = trained.Freeze(); err != nil {
		return err
	}
	if x.layers == nil {
		x.layers = []string{"input", "3/max_pool"}
	}
	return x.checkLayers()
}

// degraded shows images as a poor camera would: smeared sideways, faded and grainy.
type degraded struct {
	data.Dataset
	seed uint64
}

func (d degraded) Read(i int, pixels []float32) error {
	if err := d.Dataset.Read(i, pixels); err != nil {
		return err
	}
	channels, width := d.Info().Shape[0], d.Info().Shape[2]
	for j := range pixels {
		if j/channels%width > 0 {
			pixels[j] = 0.35*pixels[j] + 0.65*pixels[j-channels]
		}
	}
	rng := rand.New(rand.NewPCG(d.seed, uint64(i)))
	for j, v := range pixels {
		pixels[j] = 0.6*v + 0.4 + 0.35*float32(rng.NormFloat64())
	}
	return nil
}
