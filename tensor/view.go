package tensor

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/metal/strided"
)

// Reshape returns t's elements, in row-major order, under another shape. One
// size may be -1, to be inferred. The result is a view if t is contiguous.
func (t *Tensor) Reshape(shape ...int) *Tensor {
	shape, err := strided.Reshaped(t.a.Shape, shape)
	check("Reshape", err)
	return From(t.Contiguous().Data(), shape...)
}

// Permute returns a view whose axis i is t's axis axes[i].
func (t *Tensor) Permute(axes ...int) *Tensor {
	axes = slices.Clone(axes)
	for i, a := range axes {
		axes[i] = t.axis("Permute", a)
	}
	shape, err := strided.Permuted(t.a.Shape, axes)
	check("Permute", err)
	strides := make([]int, len(axes))
	for i, a := range axes {
		strides[i] = t.a.Strides[a]
	}
	return &Tensor{strided.Array{Data: t.a.Data, Shape: shape, Strides: strides}}
}

// Slice returns a view of positions lo to hi-1 along an axis.
func (t *Tensor) Slice(axis, lo, hi int) *Tensor {
	return t.slice("Slice", axis, lo, hi)
}

// Select returns a view of position i along an axis, without that axis.
func (t *Tensor) Select(axis, i int) *Tensor {
	axis = t.axis("Select", axis)
	v := t.slice("Select", axis, i, i+1)
	v.a.Shape = slices.Delete(v.a.Shape, axis, axis+1)
	v.a.Strides = slices.Concat(t.a.Strides[:axis], t.a.Strides[axis+1:])
	return v
}

func (t *Tensor) slice(op string, axis, lo, hi int) *Tensor {
	axis = t.axis(op, axis)
	if lo < 0 || hi < lo || hi > t.a.Shape[axis] {
		panic(fmt.Sprintf("tensor: %s: [%d:%d] is outside axis %d of shape %v", op, lo, hi, axis, t.a.Shape))
	}
	v := strided.Array{Shape: t.Shape(), Strides: t.a.Strides}
	v.Shape[axis] = hi - lo
	if strided.Len(v.Shape) > 0 {
		last := 0
		for i, d := range v.Shape {
			last += (d - 1) * v.Strides[i]
		}
		v.Data = t.a.Data[lo*v.Strides[axis]:][:last+1]
	}
	return &Tensor{v}
}
