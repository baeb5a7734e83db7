package layers_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

func Example() {
	rng := rand.New(rand.NewPCG(1, 2))
	net := layers.Sequential{
		layers.NewConv2d(rng, 3, 8, 3, layers.ConvOptions{Padding: 1, NoBias: true}),
		layers.NewBatchNorm(8),
		layers.ReLU{},
		layers.MaxPool2d{Size: 2},
		layers.Flatten{},
		layers.NewLinear(rng, 8*4*4, 10),
	}

	tape := autograd.NewTape()
	logits := net.Forward(tape.Input(tensor.Randn(rng, 2, 3, 8, 8)), true)
	tape.Backward(autograd.Weighting{Smoothing: 0.1}.CrossEntropy(logits, []int{4, 7}))

	fmt.Println(logits.Shape(), layers.Parameters(net)[0].Grad.Shape())
	fmt.Println(slices.Sorted(maps.Keys(layers.State(net))))
	// Output:
	// [2 10] [8 3 3 3]
	// [0.weight 1.bias 1.running_mean 1.running_var 1.weight 5.bias 5.weight]
}

// To fine-tune, build the network with the new number of classes, load all but
// its head, and train only that.
func ExampleLoadState() {
	rng := rand.New(rand.NewPCG(1, 2))
	build := func(classes int) layers.Module {
		return layers.Sequential{layers.NewLinear(rng, 4, 16), layers.ReLU{}, layers.NewLinear(rng, 16, classes)}
	}
	pretrained, net := layers.State(build(10)), build(3)

	fmt.Println(layers.LoadState(net, pretrained))
	fmt.Println(layers.LoadState(net, pretrained, layers.Head(net)))
	fmt.Println(layers.TrainOnly(net, layers.Head(net)))
	// Output:
	// layers: the weights do not fit the model: 2 misshapen: "2.bias" is [10], want [3], "2.weight" is [10 16], want [3 16]
	// <nil>
	// <nil>
}
