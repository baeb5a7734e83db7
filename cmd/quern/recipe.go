package main

import (
	"cmp"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/recipe"
)

// recipeFlags change a recipe. A nil field is one that the user left to be chosen.
type recipeFlags struct {
	Epochs      *int     `placeholder:"N" help:"Passes over the training set."`
	BatchSize   *int     `placeholder:"N" aliases:"batch" help:"Images in a step."`
	Optimizer   *string  `enum:"sgd,adam,adamw,muon" placeholder:"NAME" help:"sgd, adam, adamw or muon."`
	LR          *float64 `name:"lr" placeholder:"RATE" help:"The highest learning rate."`
	Momentum    *float64 `placeholder:"M" help:"Nesterov momentum, for sgd and muon."`
	WeightDecay *float64 `placeholder:"D" help:"Weight decay."`
	Schedule    *string  `enum:"cosine,step,constant" placeholder:"NAME" help:"cosine (the default), step (a tenth at 50% and again at 75%) or constant."`
	Warmup      *float64 `placeholder:"FRACTION" help:"The part of the run over which the rate first rises."`
	Augment     []string `enum:"none,shift,crop,reflect,flip,zoom,rotate,cutout" placeholder:"LIST" help:"none, or any of shift, crop, reflect (pads those two with a reflection), flip, zoom, rotate (by up to 15°) and cutout."`
	Smoothing   *float32 `placeholder:"S" help:"Label smoothing."`
	Clip        *float64 `placeholder:"NORM" help:"The largest norm of the gradient."`
	Balance     *bool    `negatable:"" help:"Weight each class by the inverse of its size."`

	Precision *autograd.Precision `json:",omitempty" placeholder:"TYPE" help:"mixed (the default), with 16-bit products where they are faster, or float32."`
}

// options returns the flags that the rest of a recipe follows from.
func (f recipeFlags) options(model string, pretrained bool) recipe.Options {
	opts := recipe.Options{Model: model, HasWeights: pretrained}
	override(&opts.Optimizer, f.Optimizer)
	override(&opts.BatchSize, f.BatchSize)
	return opts
}

// over returns r with the flags applied.
func (f recipeFlags) over(r recipe.Recipe) recipe.Recipe {
	override(&r.Epochs, f.Epochs)
	override(&r.BatchSize, f.BatchSize)
	override(&r.Optimizer, f.Optimizer)
	override(&r.LR, f.LR)
	override(&r.Momentum, f.Momentum)
	override(&r.WeightDecay, f.WeightDecay)
	override(&r.Schedule, f.Schedule)
	override(&r.Warmup, f.Warmup)
	override(&r.Smoothing, f.Smoothing)
	override(&r.Clip, f.Clip)
	override(&r.Balance, f.Balance)
	override(&r.Precision, f.Precision)
	if f.Augment != nil {
		r.Augment = f.Augment
	}
	return r
}

func override[T any](setting, flag *T) { *setting = *cmp.Or(flag, setting) }
