package models

import (
	"cmp"
	"math/rand/v2"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/layers"
)

// TripletOptions sizes a [Triplet] network. The zero value is the full network.
type TripletOptions struct {
	Width   int // channels of the stem, which scale all the others; 0 means 64
	Groups  int // groups of the blocks' 3×3 convolutions, a divisor of 8×Width; 0 means 8
	Outputs int // length of the embedding; 0 means 32
}

// Triplet builds the embedding network of Li, Yang, Zhu and Wang's residual
// triplet network (2019): a stem and two stages of grouped bottleneck blocks,
// each pooled; a dense layer over all three; and last a [layers.UnitLength]. The
// grouping, the global pooling and that scaling are reconstructed, not the paper's.
func Triplet(rng *rand.Rand, channels int, opts TripletOptions) layers.Sequential {
	w, groups := cmp.Or(opts.Width, 64), cmp.Or(opts.Groups, 8)
	return layers.Sequential{
		named("parts", taps{
			{convNorm(rng, channels, w, 3, 1, 1), relu},
			tripletStage(rng, w, 8*w, 4*w, groups),
			tripletStage(rng, 4*w, 16*w, 8*w, groups),
		}),
		named("fc", layers.NewLinear(rng, w+4*w+8*w, cmp.Or(opts.Outputs, 32))),
		layers.UnitLength{},
	}
}

func tripletStage(rng *rand.Rand, in, mid, out, groups int) layers.Sequential {
	var stage layers.Sequential
	for _, stride := range []int{2, 1, 1} {
		stage = append(stage, residual(rng, in, out, stride,
			convNorm(rng, in, mid, 1, 1, 1), relu,
			convNorm(rng, mid, mid, 3, stride, groups), relu,
			convNorm(rng, mid, out, 1, 1, 1)))
		in = out
	}
	return stage
}

// taps runs its parts in order, and joins the pooled output of each.
type taps [3]layers.Sequential

func (t taps) Forward(x autograd.Value, training bool) autograd.Value {
	var pooled [len(t)]autograd.Value
	for i, part := range t {
		x = part.Forward(x, training)
		pooled[i] = x.Mean(2, 3)
	}
	return autograd.Concat(1, pooled[:]...)
}
