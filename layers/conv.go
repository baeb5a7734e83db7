package layers

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/quern/quern/autograd"
)

// Conv2d is a convolution over images of shape (batch, in, height, width).
type Conv2d struct {
	Weight *autograd.Param // (out, in/Groups, kernel height, kernel width)
	Bias   *autograd.Param // (out), or nil
	Groups int
	autograd.Window
}

// ConvOptions are the optional settings of [NewConv2d]. Each applies to both
// axes; to make them differ, set the layer's Window afterwards.
type ConvOptions struct {
	Stride      int  // 0 means 1
	Padding     int  // zeros on every side
	Dilation    int  // 0 means 1
	Groups      int  // a divisor of both channel counts; 0 means 1
	KernelWidth int  // 0 means that the kernel is square
	NoBias      bool // usual before a BatchNorm, with which the layer can then fuse
}

// NewConv2d returns a convolution from in to out channels with a size×size
// kernel. Weights and biases are drawn evenly from ±1/√n, where n is the number
// of inputs to one output.
func NewConv2d(rng *rand.Rand, in, out, size int, opts ConvOptions) *Conv2d {
	groups, width := cmp.Or(opts.Groups, 1), cmp.Or(opts.KernelWidth, size)
	switch {
	case min(in, out, size, width, groups) < 1 || min(opts.Stride, opts.Padding, opts.Dilation) < 0:
		panic(fmt.Sprintf("layers: Conv2d: %d to %d channels, kernel size %d, %+v: a size is out of range", in, out, size, opts))
	case in%groups != 0 || out%groups != 0:
		panic(fmt.Sprintf("layers: Conv2d: %d groups do not divide both %d and %d channels", groups, in, out))
	}
	fanIn := in / groups * size * width
	c := &Conv2d{
		Weight: uniform(rng, fanIn, out, in/groups, size, width),
		Groups: groups,
		Window: window(opts.Stride, opts.Padding, opts.Dilation),
	}
	if !opts.NoBias {
		c.Bias = uniform(rng, fanIn, out)
	}
	return c
}

// Forward convolves x with Weight and adds Bias.
func (c *Conv2d) Forward(x autograd.Value, _ bool) autograd.Value {
	return c.apply(x, autograd.Epilogue{})
}

func (c *Conv2d) apply(x autograd.Value, then autograd.Epilogue) autograd.Value {
	return autograd.Conv2d(x, x.Tape().Param(c.Weight), x.Tape().Param(c.Bias), c.Window, c.Groups, then)
}

func window(stride, padding, dilation int) autograd.Window {
	return autograd.Window{
		Stride:   [2]int{stride, stride},
		Dilation: [2]int{dilation, dilation},
		Padding:  [4]int{padding, padding, padding, padding},
	}
}
