package domain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// Embed returns the features of every image in set at one layer of a frozen network,
// with their labels if they have any. The layer is one of [infer.Model.Layers], or empty
// for the input of the last linear layer. Open the images with the network's Preprocess.
//
// A feature map is averaged over the finest square grid that leaves at most 2,048
// features, or else over all of it.
func Embed(ctx context.Context, network *infer.Model, layer string, set data.Dataset) (Features, error) {
	if network == nil || set == nil || set.Len() == 0 {
		return Features{}, errors.New("domain: embedding needs a network and at least one image")
	}
	info := set.Info()
	if p := network.Preprocess(); p != nil && info.Preprocess != nil && !reflect.DeepEqual(p, info.Preprocess) {
		return Features{}, errors.New("domain: the images were not prepared for this network: open them with its Preprocess in data.Options")
	}
	cut, err := network.Features(layer)
	if err != nil {
		return Features{}, err
	}
	backbone, err := infer.Freeze(layers.Sequential{cut, layers.Func(pool)}, infer.Spec{Shape: info.Shape, Preprocess: cmp.Or(network.Preprocess(), info.Preprocess)})
	if err != nil {
		return Features{}, err
	}

	f := Features{X: tensor.New(set.Len(), backbone.Outputs()[0].Shape[1]), Backbone: backbone}
	for batch, err := range (data.Loader{Data: set, BatchSize: 16}).Epoch(ctx, 0, 0) {
		if err != nil {
			return Features{}, err
		}
		rows := f.X.Slice(0, len(f.Labels), len(f.Labels)+len(batch.Labels))
		if err := backbone.RunInto(ctx, []*tensor.Tensor{rows}, []*tensor.Tensor{batch.X}); err != nil {
			return Features{}, err
		}
		f.Labels = append(f.Labels, batch.Labels...)
	}
	if _, err := checkValues(f.X); err != nil {
		return Features{}, fmt.Errorf("domain: in the network's features, %w", err)
	}
	if f.Classes = info.Classes; len(f.Classes) == 0 {
		f.Labels = nil
	}
	return f, nil
}

// pool turns any layer's values into a row for each sample.
func pool(x autograd.Value) autograd.Value {
	const most = 2048
	if x.Rank() == 4 {
		side := max(int(math.Sqrt(float64(most/x.Dim(1)))), 1)
		x = autograd.AdaptiveAvgPool2d(x, min(side, x.Dim(2)), min(side, x.Dim(3)))
	}
	return x.Flatten()
}
