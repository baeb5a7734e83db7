package graph

import (
	"slices"

	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/tensor"
)

// A Layout is the order of a dense value's axes in memory.
type Layout uint8

// The layouts.
const (
	RowMajor     Layout = iota
	ChannelsLast        // a value of shape (N, C, H, W), stored as N, H, W, C
)

// A Type is all that is known of a value before it is computed.
type Type struct {
	Shape  []int
	Layout Layout
}

// NewType returns a Type that is ChannelsLast only if that differs from RowMajor,
// so that comparing layouts tells whether a copy is needed.
func NewType(shape []int, layout Layout) Type {
	t := Type{shape, layout}
	if !t.hasTwoLayouts() {
		t.Layout = RowMajor
	}
	return t
}

func (t Type) hasTwoLayouts() bool {
	return len(t.Shape) == 4 && t.Shape[1] > 1 && (t.Shape[2] > 1 || t.Shape[3] > 1)
}

// Len returns the number of elements.
func (t Type) Len() int { return strided.Len(t.Shape) }

// Strides returns the distance between neighbours along each axis.
func (t Type) Strides() []int {
	if t.Layout == RowMajor {
		return strided.RowMajor(t.Shape)
	}
	c, h, w := t.Shape[1], t.Shape[2], t.Shape[3]
	return []int{h * w * c, 1, w * c, c}
}

// describes reports whether t has the given strides, along the axes where they matter.
func (t Type) describes(strides []int) bool {
	for i, s := range t.Strides() {
		if t.Shape[i] > 1 && s != strides[i] {
			return false
		}
	}
	return true
}

// An Operand is a value in memory. Data has exactly its elements.
type Operand struct {
	strided.Array
	Layout Layout
}

// NewOperand lays a value of type t over the start of data.
func NewOperand(t Type, data []float32) Operand {
	return Operand{strided.Array{Data: data[:t.Len()], Shape: t.Shape, Strides: t.Strides()}, t.Layout}
}

// OperandOf returns x's own memory if it has one of the layouts, and otherwise a copy.
func OperandOf(x *tensor.Tensor) Operand {
	data, shape, strides := x.Raw()
	if x.IsContiguous() {
		return Operand{strided.Array{Data: x.Data(), Shape: shape, Strides: strided.RowMajor(shape)}, RowMajor}
	}
	if t := NewType(shape, ChannelsLast); t.describes(strides) {
		return NewOperand(t, data)
	}
	return OperandOf(x.Clone())
}

// Type returns o's shape and layout.
func (o Operand) Type() Type { return Type{o.Shape, o.Layout} }

// Tensor returns a view of o's memory.
func (o Operand) Tensor() *tensor.Tensor {
	if s := o.Shape; o.Layout == ChannelsLast {
		return tensor.From(o.Data, s[0], s[2], s[3], s[1]).Permute(0, 3, 1, 2)
	}
	return tensor.From(o.Data, o.Shape...)
}

// in returns o in a layout, which takes a copy unless it has that already.
func (o Operand) in(r *parallel.Runner, to Layout) Operand {
	if o.Layout == to {
		return o
	}
	out := NewOperand(Type{o.Shape, to}, parallel.Alloc(len(o.Data)))
	strided.Copy(r, out.Array, o.Array)
	return out
}

// with returns a value like o in other memory.
func (o Operand) with(data []float32) Operand {
	o.Data = data[:len(o.Data)]
	return o
}

func sameShape(a, b Operand) bool { return slices.Equal(a.Shape, b.Shape) }
