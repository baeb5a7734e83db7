package domain

import (
	"errors"
	"math"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
)

// maxFeatures keeps an inner layer's features to a size that the solvers suit.
const maxFeatures = 2048

// Backbone cuts a frozen network at a layer, for train.Embed. The layer is one of
// [infer.Model.Layers], or empty for the input of the last linear layer.
//
// A feature map is averaged over the finest square grid that leaves at most 2,048 features,
// or else over all of it. Tokens, of shape (batch, tokens, width), are likewise averaged in runs.
func Backbone(network *infer.Model, layer string) (*infer.Model, error) {
	if network == nil || len(network.Inputs()[0].Shape) == 0 {
		return nil, errors.New("domain: a backbone needs a network that takes a batch of samples")
	}
	cut, err := network.Features(layer)
	if err != nil {
		return nil, err
	}
	return infer.Freeze(layers.Sequential{cut, layers.Func(pool)}, cut.Info())
}

// pool turns any layer's values into a row for each sample.
func pool(x autograd.Value) autograd.Value {
	switch {
	case x.Rank() == 4:
		side := max(int(math.Sqrt(float64(maxFeatures/x.Dim(1)))), 1)
		x = autograd.AdaptiveAvgPool2d(x, min(side, x.Dim(2)), min(side, x.Dim(3)))
	case x.Rank() == 3 && x.Dim(1)*x.Dim(2) > maxFeatures:
		x = autograd.AdaptiveAvgPool2d(x.Permute(0, 2, 1).Unsqueeze(3), max(maxFeatures/x.Dim(2), 1), 1)
	}
	return x.Flatten()
}
