package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/train"
)

// A Recipe is a way to train. Each field is the flag of "quern train" with that name.
type Recipe struct {
	Model       string   `json:"model"` // a name that models.New takes, Head or Pretrained
	Epochs      int      `json:"epochs"`
	BatchSize   int      `json:"batch_size"`
	Optimizer   string   `json:"optimizer"` // sgd, adam, adamw or muon
	LR          float64  `json:"lr"`
	Momentum    float64  `json:"momentum,omitempty"` // Nesterov's, for sgd and muon
	WeightDecay float64  `json:"weight_decay,omitempty"`
	Schedule    string   `json:"schedule"` // cosine, step or constant
	Warmup      float64  `json:"warmup,omitempty"`
	Augment     []string `json:"augment,omitempty"` // any of shift, crop, reflect, flip, zoom, rotate and cutout
	Smoothing   float32  `json:"smoothing,omitempty"`
	Clip        float64  `json:"clip,omitempty"`
	Balance     bool     `json:"balance,omitempty"` // weight each class by the inverse of its size

	Precision autograd.Precision `json:"precision,omitempty"`
	From      *infer.Model       `json:"-"` // what Pretrained fine-tunes
}

// These stand among the names of models.
const (
	Head       = "head"       // the linear layer that train.Transfer fits
	Pretrained = "pretrained" // what train.Pretrained makes of the recipe's From
)

var schedules = map[string]optim.Schedule{"cosine": optim.Cosine, "step": optim.StepDecay(0.1, 0.5, 0.75), "constant": nil}

// augmentations take the shorter side of the images.
var augmentations = map[string]func(a *data.Augment, side int){
	"none":  func(*data.Augment, int) {},
	"shift": func(a *data.Augment, side int) { a.Pad = max(a.Pad, side/16) },
	"crop":  func(a *data.Augment, side int) { a.Pad = side / 8 },
	"flip":  func(a *data.Augment, _ int) { a.Flip = true },
	"zoom":  func(a *data.Augment, _ int) { a.MinArea = 0.35 },

	"reflect": func(a *data.Augment, _ int) { a.Reflect = true },
	"rotate":  func(a *data.Augment, _ int) { a.Rotate = 15 },
	"cutout":  func(a *data.Augment, side int) { a.Cutout = side * 3 / 8 },
}

// Validate reports a setting that is out of range.
func (r Recipe) Validate() error {
	_, knownSchedule := schedules[r.Schedule]
	switch {
	case r.Epochs < 1:
		return fmt.Errorf("--epochs must be at least 1, not %d", r.Epochs)
	case r.BatchSize < 1:
		return fmt.Errorf("--batch-size must be at least 1, not %d", r.BatchSize)
	case !slices.Contains([]string{"sgd", "adam", "adamw", "muon"}, r.Optimizer):
		return fmt.Errorf("--optimizer must be sgd, adam, adamw or muon, not %q", r.Optimizer)
	case !(r.LR > 0):
		return fmt.Errorf("--lr must be above 0, not %v", r.LR)
	case r.Momentum != 0 && r.Optimizer != "sgd" && r.Optimizer != "muon":
		return fmt.Errorf("--momentum is for --optimizer sgd or muon, not %s", r.Optimizer)
	case r.Momentum == 0 && r.Optimizer == "muon": // which optim.Muon would take for its default
		return errors.New("--optimizer muon needs a --momentum above 0")
	case !knownSchedule:
		return fmt.Errorf("--schedule must be cosine, step or constant, not %q", r.Schedule)
	case !(r.Warmup >= 0 && r.Warmup <= 1):
		return fmt.Errorf("--warmup must be a fraction from 0 to 1, not %v", r.Warmup)
	case slices.ContainsFunc(r.Augment, func(name string) bool { return augmentations[name] == nil }):
		return fmt.Errorf("--augment takes shift, crop, reflect, flip, zoom, rotate and cutout, not %q", r.Augment)
	case len(r.Augment) > 1 && slices.Contains(r.Augment, "none"):
		return errors.New("--augment takes none alone")
	case !(r.Smoothing >= 0 && r.Smoothing < 1):
		return fmt.Errorf("--smoothing must be a fraction below 1, not %v", r.Smoothing)
	case !(r.Clip >= 0):
		return fmt.Errorf("--clip must be at least 0, not %v", r.Clip)
	}
	return cmp.Or(r.rule().Validate(), r.Precision.Validate())
}

func (r Recipe) rule() optim.Rule {
	switch {
	case r.Optimizer == "sgd":
		return optim.SGD{LR: r.LR, Momentum: r.Momentum, Nesterov: r.Momentum > 0, WeightDecay: r.WeightDecay}
	case r.Optimizer == "muon":
		return optim.Muon{LR: r.LR, Momentum: r.Momentum, WeightDecay: r.WeightDecay}
	case r.Optimizer == "adamw" && r.WeightDecay != 0:
		return optim.AdamW{LR: r.LR, WeightDecay: r.WeightDecay}
	}
	return optim.Adam{LR: r.LR, WeightDecay: r.WeightDecay}
}

// Network builds the recipe's network, with random weights or From's, for the data that info describes.
func (r Recipe) Network(info data.Info, seed uint64) (layers.Module, error) {
	rng := rand.New(rand.NewPCG(seed, 0))
	switch r.Model {
	case Pretrained:
		return train.Pretrained(rng, r.From, info)
	case Head:
		return nil, errors.New("recipe: a head is no network of its own: give the recipe's Config to train.Transfer")
	}
	return models.New(r.Model, rng, info.Shape, len(info.Classes))
}

// Config returns the recipe's settings for the images in set.
func (r Recipe) Config(set data.Dataset, seed uint64) (train.Config, error) {
	if err := errors.Join(r.Validate(), checkImages(set)); err != nil {
		return train.Config{}, err
	}
	if info := set.Info(); info.HasTargets() && (r.Balance || r.Smoothing != 0) {
		return train.Config{}, fmt.Errorf("--balance and --smoothing are for one class an image, and these have %s", info.Meaning)
	}
	c := train.Config{
		Epochs: r.Epochs, BatchSize: r.BatchSize, Seed: seed, Smoothing: r.Smoothing, ClipNorm: r.Clip, Precision: r.Precision,
		Optimizer: r.rule(), Schedule: optim.Warmup(r.Warmup, schedules[r.Schedule]),
	}
	for _, name := range r.Augment {
		augmentations[name](&c.Augment, slices.Min(set.Info().Shape[1:]))
	}
	if r.Balance {
		for _, size := range classSizes(set) {
			c.ClassWeights = append(c.ClassWeights, 1/float32(max(size, 1)))
		}
	}
	return c, nil
}

// Fit trains a new network on set.
func (r Recipe) Fit(ctx context.Context, set data.Dataset, seed uint64) (*train.Model, error) {
	config, err := r.Config(set, seed)
	if err != nil {
		return nil, err
	}
	net, err := r.Network(set.Info(), seed)
	if err != nil {
		return nil, err
	}
	return train.Fit(ctx, net, set, config)
}

// String writes the recipe as the flags that repeat it.
func (r Recipe) String() string {
	var s strings.Builder
	flag := func(set bool, format string, value ...any) {
		if set {
			fmt.Fprintf(&s, " --"+format, value...)
		}
	}
	flag(r.Model != Head && r.Model != Pretrained, "model %s", r.Model)
	flag(true, "epochs %d --batch-size %d --optimizer %s --lr %.3g", r.Epochs, r.BatchSize, r.Optimizer, r.LR)
	flag(r.Momentum != 0, "momentum %v", r.Momentum)
	flag(r.WeightDecay != 0, "weight-decay %v", r.WeightDecay)
	flag(r.Schedule != "cosine", "schedule %s", r.Schedule)
	flag(r.Warmup != 0, "warmup %v", r.Warmup)
	flag(len(r.Augment) > 0, "augment %s", strings.Join(r.Augment, ","))
	flag(r.Smoothing != 0, "smoothing %v", r.Smoothing)
	flag(r.Clip != 0, "clip %v", r.Clip)
	flag(r.Balance, "balance")
	flag(true, "precision %v", r.Precision)
	return s.String()[1:]
}
