package models

import (
	"fmt"
	"math/rand/v2"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/layers"
)

// A Shortcut says how a [CIFARResNet] skips a block that halves the image and
// doubles the channels.
type Shortcut int

const (
	// Projection is a strided 1×1 convolution and a batch norm: option B of He et al.
	Projection Shortcut = iota
	// Weightless takes every second pixel and adds channels of zeros: their
	// option A. The network then has the names and initialisation of Yerlan
	// Idelbayev's pytorch_resnet_cifar10, and loads its pretrained weights.
	Weightless
)

// CIFARResNet builds the residual network of He et al. for small images: three
// stages of 16, 32 and 64 channels. Its depth is 6n+2: 20, 32, 44, 56, 110.
func CIFARResNet(rng *rand.Rand, depth int, shortcut Shortcut, channels, classes int) layers.Sequential {
	blocks := blocksPerStage(depth, 2)
	if blocks == 0 {
		panic(fmt.Sprintf("models: CIFARResNet has depth 6n+2, such as 20 or 56, not %d", depth))
	}
	if shortcut == Weightless {
		return weightlessResNet(rng, blocks, channels, classes)
	}
	net, in := layers.Sequential{convNorm(rng, channels, 16, 3, 1, 1), relu}, 16
	for s := range 3 {
		for b := range blocks {
			out, stride := 16<<s, stageStride(s, b)
			net = append(net, residual(rng, in, out, stride,
				convNorm(rng, in, out, 3, stride, 1), relu, convNorm(rng, out, out, 3, 1, 1)))
			in = out
		}
	}
	return append(net, globalPool, flatten, layers.NewLinear(rng, in, classes))
}

func weightlessResNet(rng *rand.Rand, blocks, channels, classes int) layers.Sequential {
	in := 16
	net := layers.Sequential{named("conv1", convFanIn(rng, channels, in, 3, 1)), named("bn1", layers.NewBatchNorm(in)), relu}
	for s := range 3 {
		var stage layers.Sequential
		for b := range blocks {
			out, stride := 16<<s, stageStride(s, b)
			block := layers.Residual{Activation: relu, Body: inline(
				named("conv1", convFanIn(rng, in, out, 3, stride)), named("bn1", layers.NewBatchNorm(out)), relu,
				named("conv2", convFanIn(rng, out, out, 3, 1)), named("bn2", layers.NewBatchNorm(out)),
			)}
			if stride != 1 {
				block.Skip = layers.Func(subsampleAndPad)
			}
			stage, in = append(stage, block), out
		}
		net = append(net, named(fmt.Sprint("layer", s+1), stage))
	}
	head := layers.NewLinear(rng, in, classes)
	setNormal(rng, head.Weight, heDeviation(in))
	return append(net, globalPool, flatten, named("linear", head))
}

// subsampleAndPad takes every second pixel, and doubles the channels with
// zeros, half before and half after.
func subsampleAndPad(x autograd.Value) autograd.Value {
	half := x.Dim(1) / 2
	return layers.MaxPool2d{Size: 1, Stride: 2}.Forward(x, false).Pad(1, half, half)
}
