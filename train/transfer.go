package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// Transfer makes a classifier for set out of a backbone, which is usually cut from a
// pretrained network by [infer.Model.Features]. It runs the backbone once over the data,
// fits a linear head on the features as [Fit] does, and returns both as one model with
// the set's preprocessing and classes. Feature maps are averaged over their positions.
//
// Open images with the backbone's preprocessing. Here Epochs defaults to 30, and Augment
// must be zero, since each image is seen once. A [Group] divides the backbone's work too.
func Transfer(ctx context.Context, backbone *infer.Model, set data.Dataset, config Config) (*infer.Model, History, error) {
	config.Epochs = cmp.Or(config.Epochs, 30)
	model, history, err := transfer(ctx, backbone, set, config.withDefaults())
	if err = Agree(config.Group, err); err != nil {
		return nil, history, err
	}
	return model, history, nil
}

func transfer(ctx context.Context, backbone *infer.Model, set data.Dataset, config Config) (*infer.Model, History, error) {
	err := checkTransfer(backbone, set, config)
	if err == nil {
		config.source, err = describeSource(backbone, set, config)
	}
	if err != nil {
		return nil, nil, err
	}
	extract := func(part data.Dataset) (*tensor.Tensor, error) { return features(ctx, backbone, part) }
	x, err := Gather(config.Group, set, extract)
	if err != nil {
		return nil, nil, err
	}
	s := newScaler(x)
	training, err := s.dataset(x, set)
	if err != nil {
		return nil, nil, err
	}
	if config.Validation != nil {
		x, err := Gather(config.Group, config.Validation, extract)
		if err != nil {
			return nil, nil, err
		}
		if config.Validation, err = s.dataset(x, config.Validation); err != nil {
			return nil, nil, err
		}
	}

	info := set.Info()
	head := layers.NewLinear(rand.New(rand.NewPCG(config.Seed, 0)), x.Dim(1), len(info.Classes))
	// The problem is convex, so random weights would break no symmetry and only add noise.
	clear(head.Weight.Value.Data())
	clear(head.Bias.Value.Data())
	history, err := Fit(ctx, head, training, config)
	if err != nil {
		return nil, history, err
	}
	s.foldInto(head)

	spec := infer.Spec{Preprocess: info.Preprocess, Classes: info.Classes}
	if spec.Preprocess == nil {
		spec.Shape = info.Shape
	}
	model, err := infer.Freeze(layers.Sequential{
		layers.Named{Name: "backbone", Module: backbone}, layers.Func(pool), layers.Named{Name: "head", Module: head},
	}, spec)
	return model, history, err
}

// checkTransfer finds what it can before the long pass through the backbone.
func checkTransfer(backbone *infer.Model, set data.Dataset, c Config) error {
	if err := c.validate(set); err != nil {
		return err
	}
	switch {
	case len(set.Info().Classes) == 0:
		return errUnlabelled
	case c.Augment != data.Augment{}:
		return errors.New("train: features are extracted once, so a head cannot be trained with augmentation")
	}
	_, err := c.checkCheckpoint()
	return cmp.Or(checkPreprocess(set, backbone.Preprocess(), "the backbone"), err)
}

// describeSource stands in for the fingerprints of the features. Their last bits depend
// on the CPU and the number of ranks, and gathered ones are alike whatever they came from.
func describeSource(backbone *infer.Model, set data.Dataset, c Config) (map[string]string, error) {
	if c.Checkpoint == "" && c.Group == nil {
		return map[string]string{}, nil
	}
	sum, err := backbone.Digest()
	if err != nil {
		return nil, err
	}
	source := map[string]string{"the backbone": fmt.Sprintf("(%.12s)", sum)}
	if err := describeData(source, set, c.Validation); err != nil || c.Group == nil {
		return source, err
	}
	return source, checkAlike(c.Group, maps.Clone(source))
}

// features returns a row for each sample: what [pool] makes of the backbone's output.
func features(ctx context.Context, backbone *infer.Model, set data.Dataset) (*tensor.Tensor, error) {
	var all *tensor.Tensor
	tape := autograd.NewTape()
	err := eachOutput(ctx, backbone, set, func(y *tensor.Tensor, b data.Batch) error {
		defer tape.Reset()
		rows := pool(tape.Input(y)).Tensor()
		if all == nil {
			all = tensor.New(set.Len(), rows.Dim(1))
		}
		all.Slice(0, b.Indices[0], b.Indices[0]+len(b.Indices)).CopyFrom(rows)
		return nil
	})
	return all, err
}

func pool(y autograd.Value) autograd.Value {
	if len(y.Shape()) == 4 {
		return y.Mean(2, 3)
	}
	return y.Flatten()
}

// A scaler centres features and gives them a mean square of 1, so that one learning rate
// suits every backbone. One scale serves all: a scale for each would amplify the rare ones.
type scaler struct {
	mean  *tensor.Tensor
	scale float32
}

func newScaler(x *tensor.Tensor) scaler {
	s := scaler{mean: x.Mean(0), scale: 1}
	centred := x.Sub(s.mean)
	if variance := centred.Mul(centred).Mean().At(); variance > 0 {
		s.scale = float32(1 / math.Sqrt(float64(variance)))
	}
	return s
}

// dataset returns the scaled features x with the labels of set.
func (s scaler) dataset(x *tensor.Tensor, set data.Dataset) (data.Dataset, error) {
	labels := make([]int, set.Len())
	for i := range labels {
		labels[i] = set.Label(i)
	}
	return data.FromTensor(x.Sub(s.mean).Scale(s.scale), labels, set.Info().Classes)
}

// foldInto makes a layer that was trained on scaled features take them unscaled.
func (s scaler) foldInto(l *layers.Linear) {
	weight, bias := l.Weight.Value, l.Bias.Value
	weight.CopyFrom(weight.Scale(s.scale))
	bias.CopyFrom(bias.Sub(weight.Mul(s.mean).Sum(1)))
}
