package models

import (
	"math/rand/v2"

	"github.com/quern/quern/layers"
)

// MobileNetV2 builds torchvision's form of the network of Sandler et al., at
// width 1. It is meant for 224×224 images.
func MobileNetV2(rng *rand.Rand, channels, classes int) layers.Sequential {
	in := 32
	features := layers.Sequential{convNormReLU6(rng, channels, in, 3, 2, 1)}
	for _, stage := range []struct{ expansion, out, blocks, stride int }{
		{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1},
	} {
		for range stage.blocks {
			features = append(features, invertedResidual(rng, in, in*stage.expansion, stage.out, stage.stride))
			in, stage.stride = stage.out, 1
		}
	}
	features = append(features, convNormReLU6(rng, in, 1280, 1, 1, 1))

	head := layers.NewLinear(rng, 1280, classes)
	setNormal(rng, head.Weight, 0.01)
	setZero(head.Bias)
	return layers.Sequential{
		named("features", features), globalPool, flatten,
		named("classifier", layers.Sequential{layers.Dropout{P: 0.2}, head}),
	}
}

// invertedResidual widens to mid channels, filters each on its own, and narrows
// again without an activation.
func invertedResidual(rng *rand.Rand, in, mid, out, stride int) layers.Module {
	var body layers.Sequential
	if mid != in {
		body = append(body, convNormReLU6(rng, in, mid, 1, 1, 1))
	}
	body = append(body, convNormReLU6(rng, mid, mid, 3, stride, mid), convFanOut(rng, mid, out, 1, 1, 1), layers.NewBatchNorm(out))
	if in != out || stride != 1 {
		return layers.Sequential{named("conv", body)}
	}
	return layers.Residual{Body: named("conv", body)}
}

func convNormReLU6(rng *rand.Rand, in, out, size, stride, groups int) layers.Module {
	return layers.Sequential{convFanOut(rng, in, out, size, stride, groups), layers.NewBatchNorm(out), layers.ReLU6{}}
}
