package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quern/quern/data"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/train"
)

// A recipe is a way to train. It is also the flags that change it, so a nil field is one
// that the user left to the default.
type recipe struct {
	Epochs      *int     `placeholder:"N" help:"Passes over the training set."`
	BatchSize   *int     `placeholder:"N" aliases:"batch" help:"Images in a step."`
	Optimizer   *string  `enum:"sgd,adam,adamw" placeholder:"NAME" help:"sgd, adam or adamw."`
	LR          *float64 `name:"lr" placeholder:"RATE" help:"The highest learning rate."`
	Momentum    *float64 `placeholder:"M" help:"Nesterov momentum, for sgd."`
	WeightDecay *float64 `placeholder:"D" help:"Weight decay."`
	Schedule    string   `enum:"cosine,step,constant" default:"cosine" help:"cosine, step (a tenth at 50% and again at 75%) or constant."`
	Warmup      *float64 `placeholder:"FRACTION" help:"The part of the run over which the rate first rises."`
	Augment     []string `enum:"none,crop,flip,zoom" placeholder:"LIST" help:"none, or any of crop, flip and zoom."`
	Smoothing   float32  `placeholder:"S" help:"Label smoothing."`
	Clip        float64  `placeholder:"NORM" help:"The largest norm of the gradient."`
	Balance     bool     `help:"Weight each class by the inverse of its size."`
}

// head stands for the linear layer on a backbone among the names of models.
const head = "head"

// complete fills in what is known to work for a model, from scratch or from trained weights.
func (r recipe) complete(model string, pretrained, colour bool) recipe {
	epochs, batch, optimizer, warmup := 5, 64, "adam", 0.0
	switch model {
	case "mlp", "cnn":
	case head:
		epochs = 30
	default:
		epochs, batch, optimizer, warmup = 30, 128, "sgd", 0.03
		if r.Augment == nil && colour { // grey images are often digits or script, which do not mirror
			r.Augment = []string{"crop", "flip"}
		}
	}
	r.Optimizer = cmp.Or(r.Optimizer, &optimizer)

	rate, decay := 0.002, 0.0
	switch *r.Optimizer {
	case "sgd":
		rate, decay = 0.1, 5e-4
		if slices.Contains([]string{"mlp", "cnn", "alexnet", head}, model) { // no batch norm
			rate = 0.01
		}
		r.Momentum = cmp.Or(r.Momentum, new(0.9))
	case "adamw":
		decay = 0.01
	}
	if pretrained {
		rate /= 10
	}
	r.Epochs, r.BatchSize, r.Warmup = cmp.Or(r.Epochs, &epochs), cmp.Or(r.BatchSize, &batch), cmp.Or(r.Warmup, &warmup)
	r.LR, r.WeightDecay = cmp.Or(r.LR, &rate), cmp.Or(r.WeightDecay, &decay)
	return r
}

// check reports a flag that is out of range in a complete recipe.
func (r recipe) check() error {
	switch {
	case *r.Epochs < 1:
		return fmt.Errorf("--epochs must be at least 1, not %d", *r.Epochs)
	case *r.BatchSize < 1:
		return fmt.Errorf("--batch-size must be at least 1, not %d", *r.BatchSize)
	case !(*r.LR > 0):
		return fmt.Errorf("--lr must be above 0, not %v", *r.LR)
	case !(*r.Warmup >= 0 && *r.Warmup <= 1):
		return fmt.Errorf("--warmup must be a fraction from 0 to 1, not %v", *r.Warmup)
	case !(r.Smoothing >= 0 && r.Smoothing < 1):
		return fmt.Errorf("--smoothing must be a fraction below 1, not %v", r.Smoothing)
	case !(r.Clip >= 0):
		return fmt.Errorf("--clip must be at least 0, not %v", r.Clip)
	case r.Momentum != nil && *r.Optimizer != "sgd":
		return fmt.Errorf("--momentum is for --optimizer sgd, not %s", *r.Optimizer)
	case len(r.Augment) > 1 && slices.Contains(r.Augment, "none"):
		return errors.New("--augment takes none alone")
	}
	return r.rule().Validate()
}

func (r recipe) rule() optim.Rule {
	switch {
	case *r.Optimizer == "sgd":
		return optim.SGD{LR: *r.LR, Momentum: *r.Momentum, Nesterov: *r.Momentum > 0, WeightDecay: *r.WeightDecay}
	case *r.Optimizer == "adamw" && *r.WeightDecay != 0:
		return optim.AdamW{LR: *r.LR, WeightDecay: *r.WeightDecay}
	}
	return optim.Adam{LR: *r.LR, WeightDecay: *r.WeightDecay}
}

// config returns a complete recipe's settings for the images in set.
func (r recipe) config(set data.Dataset) train.Config {
	schedule := map[string]optim.Schedule{"cosine": optim.Cosine, "step": optim.StepDecay(0.1, 0.5, 0.75)}[r.Schedule]
	c := train.Config{
		Epochs: *r.Epochs, BatchSize: *r.BatchSize, Optimizer: r.rule(), Schedule: optim.Warmup(*r.Warmup, schedule),
		Smoothing: r.Smoothing, ClipNorm: r.Clip,
	}
	info := set.Info()
	for _, change := range r.Augment {
		switch change {
		case "crop":
			c.Augment.Pad = min(info.Shape[1], info.Shape[2]) / 8
		case "flip":
			c.Augment.Flip = true
		case "zoom":
			c.Augment.MinArea = 0.35
		}
	}
	if r.Balance {
		sizes := make([]int, len(info.Classes))
		for i := range set.Len() {
			sizes[set.Label(i)]++
		}
		for _, size := range sizes {
			c.ClassWeights = append(c.ClassWeights, 1/float32(max(size, 1)))
		}
	}
	return c
}

// String writes a complete recipe as the flags that repeat it.
func (r recipe) String() string {
	s := fmt.Sprintf("--epochs %d --batch-size %d --optimizer %s --lr %.3g", *r.Epochs, *r.BatchSize, *r.Optimizer, *r.LR)
	if *r.WeightDecay != 0 {
		s += fmt.Sprintf(" --weight-decay %v", *r.WeightDecay)
	}
	if r.Augment != nil {
		s += " --augment " + strings.Join(r.Augment, ",")
	}
	return s
}
