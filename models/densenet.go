package models

import (
	"fmt"
	"math/rand/v2"

	"github.com/quern/quern/layers"
)

// growth is the number of channels that each of a DenseNet's layers adds.
const growth = 12

// DenseNet builds the DenseNet-BC of Huang et al. for small images, with growth
// rate 12. Its depth is 6n+4, usually 100, and images need at least 4×4 pixels.
// Names and initialisation follow torchvision's DenseNets for ImageNet.
func DenseNet(rng *rand.Rand, depth, channels, classes int) layers.Sequential {
	count := blocksPerStage(depth, 4)
	if count == 0 {
		panic(fmt.Sprintf("models: DenseNet has depth 6n+4, such as 40 or 100, not %d", depth))
	}
	in := 2 * growth
	features := layers.Sequential{named("conv0", convFanIn(rng, channels, in, 3, 1))}
	for s := 1; s <= 3; s++ {
		var block layers.Sequential
		for l := 1; l <= count; l++ {
			block = append(block, named(fmt.Sprint("denselayer", l), denseLayer(rng, in)))
			in += growth
		}
		features = append(features, named(fmt.Sprint("denseblock", s), block))
		if s < 3 {
			features = append(features, named(fmt.Sprint("transition", s), layers.Sequential{
				named("norm", layers.NewBatchNorm(in)), relu,
				named("conv", convFanIn(rng, in, in/2, 1, 1)), layers.AvgPool2d{Size: 2},
			}))
			in /= 2
		}
	}
	features = append(features, named("norm5", layers.NewBatchNorm(in)), relu)

	head := layers.NewLinear(rng, in, classes)
	setZero(head.Bias)
	return layers.Sequential{named("features", features), globalPool, flatten, named("classifier", head)}
}

func denseLayer(rng *rand.Rand, in int) layers.Module {
	const mid = 4 * growth
	return layers.Concat{layers.Identity{}, inline(
		named("norm1", layers.NewBatchNorm(in)), relu, named("conv1", convFanIn(rng, in, mid, 1, 1)),
		named("norm2", layers.NewBatchNorm(mid)), relu, named("conv2", convFanIn(rng, mid, growth, 3, 1)),
	)}
}
