package main

import (
	"math/rand/v2"

	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
	"github.com/quern/quern/vision"
)

// A setting is one of the paper's experiments. Schedules go by the fraction of the run,
// so they scale with the number of epochs.
type setting struct {
	model         string
	epochs, batch int
	rate          float64
	schedule      optim.Schedule
	augment       data.Augment
	holdOut       float64 // the share of the training set that gives class errors; 0 means all of it, not held out
	open          data.Options
}

var settings = map[string]setting{
	"mnist": {model: paperMLP, epochs: 10, batch: 128, rate: 0.01},
	"cifar": cifar("resnet56", 300),
	"short": cifar("resnet20", 20),
	"imagenet": {
		model: "resnet50", epochs: 90, batch: 256, rate: 0.1, schedule: optim.StepDecay(0.1, 1.0/3, 2.0/3),
		augment: data.Augment{MinArea: 0.08, Flip: true}, holdOut: 0.04,
		open: data.Options{Size: 224, Channels: 3, Fit: vision.Crop},
	},
}

func cifar(model string, epochs int) setting {
	return setting{
		model: model, epochs: epochs, batch: 128, rate: 0.1, schedule: optim.StepDecay(0.1, 0.5, 0.75),
		augment: data.Augment{Pad: 4, Flip: true}, holdOut: 0.1,
	}
}

// config returns how a member is trained.
func (s setting) config(seed uint64) train.Config {
	return train.Config{
		Epochs: s.epochs, BatchSize: s.batch, Seed: seed, Augment: s.augment,
		Optimizer: optim.SGD{LR: s.rate, Momentum: 0.9, WeightDecay: 1e-4}, Schedule: s.schedule,
		Tags: map[string]string{"model": s.model},
	}
}

// defaultSetting is "mnist" for idx data, whose samples are grey and not files of their own.
func defaultSetting(set data.Dataset) string {
	if set.Info().Shape[0] == 1 && data.FileName(set, 0) == "" {
		return "mnist"
	}
	return "short"
}

// paperMLP names the paper's network for MNIST, with one hidden layer of 50 units.
const paperMLP = "mlp50"

func newModel(name string, rng *rand.Rand, info data.Info) (layers.Module, error) {
	channels, height, width, classes := info.Shape[0], info.Shape[1], info.Shape[2], len(info.Classes)
	if name != paperMLP {
		return models.New(name, rng, info.Shape, classes)
	}
	dense := func(in, out int) *layers.Linear {
		l := layers.NewLinear(rng, in, out)
		l.Weight.Value.CopyFrom(tensor.Randn(rng, out, in).Scale(0.01))
		clear(l.Bias.Value.Data())
		return l
	}
	return layers.Sequential{layers.Flatten{}, dense(channels*height*width, 50), layers.ReLU{}, dense(50, classes)}, nil
}

// A published row is the paper's top-1 error in percent for 1 to 4 members.
type published struct {
	name   string
	errors []float64
}

var resnet56 = []published{
	{"CIFAR-100, ResNet-56", []float64{29.53, 26.65, 24.97, 24.15}},
	{"  by sample boosting", []float64{29.53, 27.60, 26.82, 26.53}},
}

// paper returns the published results that are nearest to a model's.
func paper(model string) []published {
	switch model {
	case paperMLP:
		return []published{{"MNIST, MLP", []float64{4.73, 2.22, 1.87, 1.86}}}
	case "densenet100":
		return []published{{"CIFAR-100, DenseNet-BC", []float64{30.78, 28.95, 27.60, 26.64}}}
	case "resnet50":
		return []published{{"ImageNet, ResNet-50", []float64{24.18, 23.28, 22.96, 22.12}}}
	case "alexnet":
		return []published{{"ImageNet, AlexNet", []float64{43.71, 42.61, 40.83, 39.23}}}
	}
	return resnet56
}
