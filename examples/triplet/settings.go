package main

import (
	"cmp"

	"github.com/quern/quern/data"
	"github.com/quern/quern/models"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/train"
	"github.com/quern/quern/triplet"
)

// A setting is a network and how it is trained.
type setting struct {
	network     models.TripletOptions
	loss        triplet.Loss
	batches     triplet.Balanced
	epochs      int // 0 means up to 10, as 300,000 images allow
	rate, decay float64
	augment     data.Augment
}

var (
	reduced = models.TripletOptions{Width: 8, Groups: 4}
	// On photographs, an untrained network collapses under the paper's 2×2 mining.
	wide = triplet.Loss{Positives: 5, Negatives: 10}

	shift     = data.Augment{Pad: 2}
	shiftFlip = data.Augment{Pad: 4, Flip: true}
)

// The settings mnist, cifar and head were chosen on validation images.
var settings = map[string]setting{
	"small": {network: models.TripletOptions{Width: 4, Groups: 2}, rate: 0.003},
	"mnist": {network: reduced, loss: triplet.Loss{Positives: 3, Negatives: 4, Margin: 1}, epochs: 11, rate: 0.003, decay: 0.05, augment: shift},
	"cifar": {network: reduced, loss: wide, epochs: 30, rate: 0.003, decay: 0.05, augment: shiftFlip},
	"paper": {epochs: 310, rate: 0.003, augment: shiftFlip},
	"head": {
		network: models.TripletOptions{Outputs: 512}, loss: triplet.Loss{Positives: 5, Negatives: 10, Margin: 0.2},
		batches: triplet.Balanced{Steps: 50}, epochs: 8, rate: 0.0001,
	},
}

// choose returns the setting that the flags ask for, to train on set.
func (o options) choose(set data.Dataset) setting {
	name := "cifar"
	if o.backbone != "" {
		name = "head"
	} else if set.Info().Shape[0] == 1 {
		name = "small"
	}
	s, c := settings[cmp.Or(o.name, name)], o.changes
	s.epochs = cmp.Or(c.epochs, s.epochs, min(max(300_000/set.Len(), 1), 10))
	s.rate, s.batches.Steps = cmp.Or(c.rate, s.rate), cmp.Or(c.batches.Steps, s.batches.Steps)
	if s.batches.Steps == 0 && set.Len() < 2400 { // a few passes over a small set would be too few steps
		s.batches.Steps = 40
	}
	s.network.Width, s.network.Outputs = cmp.Or(c.network.Width, s.network.Width), cmp.Or(c.network.Outputs, s.network.Outputs, 32)
	s.loss.Positives, s.loss.Negatives = cmp.Or(c.loss.Positives, s.loss.Positives), cmp.Or(c.loss.Negatives, s.loss.Negatives)
	return s
}

func (s setting) config(seed uint64) triplet.Config {
	var rule optim.Rule = optim.Adam{LR: s.rate}
	if s.decay > 0 {
		rule = optim.AdamW{LR: s.rate, WeightDecay: s.decay}
	}
	return triplet.Config{
		Loss: s.loss, Batches: s.batches,
		Train: train.Config{Epochs: s.epochs, Seed: seed, Augment: s.augment, Optimizer: rule, Schedule: optim.Cosine},
	}
}
