package models

import (
	"fmt"
	"math/rand/v2"

	"github.com/quern/quern/layers"
)

// ResNet builds torchvision's form of the ImageNet network of He et al., at
// depth 18, 34 or 50. It is meant for 224×224 images.
func ResNet(rng *rand.Rand, depth, channels, classes int) layers.Sequential {
	blocks, body, expansion := [4]int{3, 4, 6, 3}, basicBody, 1
	switch depth {
	case 18:
		blocks = [4]int{2, 2, 2, 2}
	case 34:
	case 50:
		body, expansion = bottleneckBody, 4
	default:
		panic(fmt.Sprintf("models: ResNet has depth 18, 34 or 50, not %d", depth))
	}

	net := layers.Sequential{
		named("conv1", convFanOut(rng, channels, 64, 7, 2, 1)), named("bn1", layers.NewBatchNorm(64)), relu,
		layers.MaxPool2d{Size: 3, Stride: 2, Padding: 1},
	}
	in := 64
	for s, count := range blocks {
		var stage layers.Sequential
		for b := range count {
			out, stride := 64<<s*expansion, stageStride(s, b)
			block := layers.Residual{Body: body(rng, in, out, stride), Activation: relu}
			if in != out || stride != 1 {
				block.Skip = named("downsample", layers.Sequential{convFanOut(rng, in, out, 1, stride, 1), layers.NewBatchNorm(out)})
			}
			stage, in = append(stage, block), out
		}
		net = append(net, named(fmt.Sprint("layer", s+1), stage))
	}
	return append(net, globalPool, flatten, named("fc", layers.NewLinear(rng, in, classes)))
}

// stageStride halves the image in the first block of each stage but the first.
func stageStride(stage, block int) int {
	if stage > 0 && block == 0 {
		return 2
	}
	return 1
}

func basicBody(rng *rand.Rand, in, out, stride int) layers.Module {
	return inline(
		named("conv1", convFanOut(rng, in, out, 3, stride, 1)), named("bn1", layers.NewBatchNorm(out)), relu,
		named("conv2", convFanOut(rng, out, out, 3, 1, 1)), named("bn2", layers.NewBatchNorm(out)),
	)
}

func bottleneckBody(rng *rand.Rand, in, out, stride int) layers.Module {
	mid := out / 4
	return inline(
		named("conv1", convFanOut(rng, in, mid, 1, 1, 1)), named("bn1", layers.NewBatchNorm(mid)), relu,
		named("conv2", convFanOut(rng, mid, mid, 3, stride, 1)), named("bn2", layers.NewBatchNorm(mid)), relu,
		named("conv3", convFanOut(rng, mid, out, 1, 1, 1)), named("bn3", layers.NewBatchNorm(out)),
	)
}
