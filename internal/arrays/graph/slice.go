package graph

import (
	"fmt"

	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/simd"
)

func init() { register(1, 1, "x", "as Python's `start:end:step`, with a positive step", Slice{}) }

// Slice takes every Step'th position from Start up to End along Axis. As in
// Python, negative positions count from the end, and both are limited to the axis.
type Slice struct {
	anyLayout
	Axis  int  `json:"axis"`
	Start Size `json:"start"`
	End   Size `json:"end"`
	Step  int  `json:"step"`
}

// Name implements Op.
func (Slice) Name() string { return "slice" }

// Limit resolves a position among n as a Slice does.
func Limit(i, n Size) Size {
	if Fixed(MaxLen - 1).Below(i) {
		return n
	}
	return i.Add(n.Mul(i.Less(Size{}))).Max(Size{}).Min(n)
}

// Shape implements Op.
func (op Slice) Shape(in []Shape) (Shape, error) {
	x := in[0]
	axis, err := x.axis(op.Axis)
	if err != nil {
		return nil, err
	}
	n := Limit(op.End, x[axis]).Sub(Limit(op.Start, x[axis]))
	if n.Below(one) || op.Step < 1 {
		return nil, fmt.Errorf("[%v:%v:%d] takes nothing from axis %d of shape %v", op.Start, op.End, op.Step, axis, x)
	}
	return x.With(axis, n.Plus(-1).Div(Fixed(op.Step)).Plus(1)), nil
}

func (op Slice) separable(in []Shape, _ []bool) bool { return notFirst(op.Axis, in[0]) }

// part returns the memory and strides of the part of x that op takes.
func (op Slice) part(x Operand) (data []float32, strides [MaxRank]int) {
	axis := strided.Wrap(op.Axis, len(x.Shape))
	copy(strides[:], x.Strides)
	strides[axis] *= min(op.Step, x.Shape[axis])
	return x.Data[Limit(op.Start, Fixed(x.Shape[axis])).Int()*x.Strides[axis]:], strides
}

// Forward implements Op.
func (op Slice) Forward(r *parallel.Runner, in []Operand, out Operand) {
	data, strides := op.part(in[0])
	strided.Move(r, out.Shape, out.Data, out.Strides, data, strides[:])
}

// Backward implements Differentiable.
func (op Slice) Backward(g *Grad) {
	dx := g.zeroed(0)
	data, strides := op.part(dx)
	part := strided.Array{Data: data, Shape: g.Out.Shape, Strides: strides[:len(dx.Shape)]}
	strided.Apply(g.R, simd.Add, part, part, g.DOut.Array)
}
