package autograd

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/tensor"
)

// A Value is a handle to an immutable tensor on a tape, valid until the tape's
// next Reset. The zero Value stands for an absent input, such as a bias.
type Value struct {
	tape       *Tape
	id         int
	generation uint64
}

// meta returns v's node, whose memory may have been recycled.
func (v Value) meta() *node {
	switch {
	case v.tape == nil:
		panic("autograd: use of the zero Value")
	case v.generation != v.tape.generation:
		panic("autograd: use of a Value after its tape's Reset: copy it out with Tensor before that")
	}
	return &v.tape.nodes[v.id]
}

func (v Value) node() *node {
	v.meta()
	return v.tape.live(v.id)
}

func (v Value) shape() []int { return v.meta().value.Shape }

func (v Value) axis(op string, axis int) int {
	axis, err := strided.Axis(axis, v.shape())
	if err != nil {
		panic(fmt.Sprintf("autograd: %s: %v", op, err))
	}
	return axis
}

// read returns v's memory on its way to the user.
func (v Value) read() graph.Operand {
	n := v.node()
	v.tape.tracer.read(n.traced)
	return n.value
}

// Tape returns the tape that v is on.
func (v Value) Tape() *Tape { return v.tape }

// Shape returns a copy of the size of each axis.
func (v Value) Shape() []int { return slices.Clone(v.shape()) }

// Dim returns the size of one axis.
func (v Value) Dim(axis int) int { return v.shape()[v.axis("Dim", axis)] }

// Rank returns the number of axes.
func (v Value) Rank() int { return len(v.shape()) }

// Item returns the number in a value that has only one.
func (v Value) Item() float32 {
	x := v.read()
	if len(x.Data) != 1 {
		panic(fmt.Sprintf("autograd: Item: shape %v is not one number", x.Shape))
	}
	return x.Data[0]
}

// Tensor returns a contiguous copy of v.
func (v Value) Tensor() *tensor.Tensor {
	dst := tensor.New(v.shape()...)
	v.CopyTo(dst)
	return dst
}

// CopyTo is Tensor without the allocation. dst must have v's shape.
func (v Value) CopyTo(dst *tensor.Tensor) {
	x := v.read()
	data, shape, strides := dst.Raw()
	if !slices.Equal(shape, x.Shape) {
		panic(fmt.Sprintf("autograd: CopyTo: shapes %v and %v differ", x.Shape, shape))
	}
	strided.Move(&v.tape.runner, shape, data, strides, x.Data, x.Strides)
}

// Detach returns v as a constant, through which no gradient flows.
func (v Value) Detach() Value {
	v.meta()
	defer func(was bool) { v.tape.NoGrad = was }(v.tape.NoGrad)
	v.tape.NoGrad = true
	return apply(graph.Identity{}, v)
}

// Named returns v, and labels it as a layer that a frozen model can give as
// features. Of two values with one name, the later has it.
func (v Value) Named(name string) Value {
	if traced := v.meta().traced; traced != nil {
		v.tape.tracer.labels[name] = traced
	}
	return v
}
