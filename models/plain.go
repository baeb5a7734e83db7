package models

import (
	"fmt"
	"math/rand/v2"

	"github.com/quern/quern/layers"
)

// MLP builds a perceptron with hidden layers of 512 and 256 units. It takes flat
// vectors, or images that hold as many values.
func MLP(rng *rand.Rand, inputs, classes int) layers.Sequential {
	return layers.Sequential{
		flatten,
		named("0", layers.NewLinear(rng, inputs, 512)), relu,
		named("2", layers.NewLinear(rng, 512, 256)), relu,
		named("4", layers.NewLinear(rng, 256, classes)),
	}
}

// CNN builds a small network of two convolutions, each followed by pooling, and
// two dense layers. Images need at least 4×4 pixels.
func CNN(rng *rand.Rand, channels, height, width, classes int) layers.Sequential {
	same, pool := layers.ConvOptions{Padding: 1}, layers.MaxPool2d{Size: 2}
	return layers.Sequential{
		layers.NewConv2d(rng, channels, 32, 3, same), relu, pool,
		layers.NewConv2d(rng, 32, 64, 3, same), relu, pool,
		flatten,
		layers.NewLinear(rng, 64*(height/4)*(width/4), 128), relu,
		layers.NewLinear(rng, 128, classes),
	}
}

// ConvNet builds four convolutions with batch norm, of 32 to 256 channels, and a linear layer on
// their average. It learns a few hundred images well, and quickly. Its strides follow the images'
// size, so that the last layer sees most of one. Its weights have the same shapes at any size.
func ConvNet(rng *rand.Rand, channels, height, width, classes int) layers.Sequential {
	var net layers.Sequential
	side := min(height, width)
	for i, out := range []int{32, 64, 128, 256} {
		if i > 0 && side >= 4 {
			net, side = append(net, layers.MaxPool2d{Size: 2}), side/2
		}
		stride := 1
		if side > 48>>i { // the last layer then has 3 to 6 pixels a side
			stride, side = 2, (side+1)/2
		}
		net = append(net, inline(
			named(fmt.Sprint("conv", i+1), conv(rng, channels, out, 3, stride, 1)),
			named(fmt.Sprint("bn", i+1), layers.NewBatchNorm(out)), relu))
		channels = out
	}
	return append(net, globalPool, flatten, named("fc", layers.NewLinear(rng, channels, classes)))
}

// AlexNet builds torchvision's form of Krizhevsky's network. It is meant for
// 224×224 images, and needs at least 63×63.
func AlexNet(rng *rand.Rand, channels, classes int) layers.Sequential {
	same, pool := layers.ConvOptions{Padding: 1}, layers.MaxPool2d{Size: 3, Stride: 2}
	return layers.Sequential{
		named("features", layers.Sequential{
			layers.NewConv2d(rng, channels, 64, 11, layers.ConvOptions{Stride: 4, Padding: 2}), relu, pool,
			layers.NewConv2d(rng, 64, 192, 5, layers.ConvOptions{Padding: 2}), relu, pool,
			layers.NewConv2d(rng, 192, 384, 3, same), relu,
			layers.NewConv2d(rng, 384, 256, 3, same), relu,
			layers.NewConv2d(rng, 256, 256, 3, same), relu, pool,
		}),
		layers.AdaptiveAvgPool2d{Height: 6, Width: 6}, flatten,
		named("classifier", layers.Sequential{
			layers.Dropout{P: 0.5}, layers.NewLinear(rng, 256*6*6, 4096), relu,
			layers.Dropout{P: 0.5}, layers.NewLinear(rng, 4096, 4096), relu,
			layers.NewLinear(rng, 4096, classes),
		}),
	}
}
