package main

import (
	"context"
	"math/rand/v2"
	"path/filepath"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/edges/program"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/triplet"
)

// compareColumns trains e's network and a deeper one apart, and scores each alone, the two side by
// side (as in Cireşan, Meier and Schmidhuber's multi-column networks, 2012), and those over nine shifts.
func (e embedder) compareColumns(ctx context.Context, l *lab) []row {
	_, inputs := l.open(ctx, data.Options{}, false)
	p, deep := e.divide(inputs, l.Seed), e
	deep.deep = true
	// figures takes what makes a classifier of a network, and what joins two networks' outputs.
	figures := func(a, b layers.Module, classifier func(layers.Module) layers.Module, join func(x, y autograd.Value) autograd.Value) []figure {
		of := func(name string, net layers.Module) figure {
			return percent(name, 1-accuracy(ctx, classifier(net), p.test))
		}
		both := layers.Func(func(x autograd.Value) autograd.Value { return join(a.Forward(x, false), b.Forward(x, false)) })
		return []figure{of("first error", a), of("deep error", b), of("joined error", both), of("shifted error", overShifts(both))}
	}
	return []row{
		{"triplet", func(ctx context.Context, t trial) []figure {
			a := e.fit(ctx, l, p, t.seed, filepath.Join(t.folder, "first.ckpt"))
			b := deep.fit(ctx, l, p, t.seed, filepath.Join(t.folder, "deep.ckpt"))
			byCentres := func(net layers.Module) layers.Module { return program.Must(triplet.New(ctx, net, p.train)) }
			return figures(a.Embedder, b.Embedder, byCentres, func(x, y autograd.Value) autograd.Value { return autograd.Concat(1, x, y) })
		}},
		{"softmax", func(ctx context.Context, t trial) []figure {
			a := e.fitSoftmax(ctx, l, p, t.seed, filepath.Join(t.folder, "first.ckpt"))
			b := deep.fitSoftmax(ctx, l, p, t.seed, filepath.Join(t.folder, "deep.ckpt"))
			return figures(a, b, func(net layers.Module) layers.Module { return net }, autograd.Value.Add)
		}},
	}
}

// overShifts sums net's outputs for an image moved by up to a pixel each way.
func overShifts(net layers.Func) layers.Func {
	return func(x autograd.Value) autograd.Value {
		sum := net(x)
		for i := range 9 {
			if dx, dy := i%3-1, i/3-1; dx != 0 || dy != 0 {
				sum = sum.Add(net(shift(shift(x, 2, dy), 3, dx)))
			}
		}
		return sum
	}
}

// shift moves x along an axis, and repeats its edge.
func shift(x autograd.Value, axis, by int) autograd.Value {
	from := make([]int, x.Dim(axis))
	for i := range from {
		from[i] = min(max(i-by, 0), len(from)-1)
	}
	return x.Gather(axis, from)
}

// deepConvNet is [models.ConvNet] for small images, with two convolutions before each pooling.
func deepConvNet(rng *rand.Rand, channels, outputs int) (net layers.Sequential) {
	for i, out := range []int{32, 32, 64, 64, 128, 128, 256} {
		if i > 0 && i%2 == 0 {
			net = append(net, layers.MaxPool2d{Size: 2})
		}
		net = append(net, layers.NewConv2d(rng, channels, out, 3, layers.ConvOptions{Padding: 1, NoBias: true}), layers.NewBatchNorm(out), layers.ReLU{})
		channels = out
	}
	return append(net, layers.AdaptiveAvgPool2d{Height: 1, Width: 1}, layers.Flatten{}, layers.NewLinear(rng, channels, outputs))
}
