package graph

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/parallel"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/internal/strided"
)

func init() { register("x", "as Python's `start:end:step`, with a positive step", Slice{}) }

// Slice takes every Step'th position from Start up to End along Axis. As in
// Python, negative positions count from the end, and both are limited to the axis.
type Slice struct {
	anyLayout
	onePass
	Axis  int `json:"axis"`
	Start int `json:"start"`
	End   int `json:"end"`
	Step  int `json:"step"`
}

// Name implements Op.
func (Slice) Name() string { return "slice" }

func limit(i, n int) int { return min(max(strided.Wrap(i, n), 0), n) }

// Shape implements Op.
func (op Slice) Shape(in []Type) ([]int, error) {
	if err := arity(in, 1, 1); err != nil {
		return nil, err
	}
	shape := slices.Clone(in[0].Shape)
	axis, err := strided.Axis(op.Axis, shape)
	if err != nil {
		return nil, err
	}
	n := limit(op.End, shape[axis]) - limit(op.Start, shape[axis])
	if n < 1 || op.Step < 1 {
		return nil, fmt.Errorf("[%d:%d:%d] takes nothing from axis %d of shape %v", op.Start, op.End, op.Step, axis, shape)
	}
	shape[axis] = (n-1)/op.Step + 1
	return shape, nil
}

func (op Slice) separable(in []Type, _ []bool) bool { return notFirst(op.Axis, in[0]) }

// part returns the memory and strides of the part of x that op takes.
func (op Slice) part(x Operand) (data []float32, strides [MaxRank]int) {
	axis := strided.Wrap(op.Axis, len(x.Shape))
	copy(strides[:], x.Strides)
	strides[axis] *= min(op.Step, x.Shape[axis])
	return x.Data[limit(op.Start, x.Shape[axis])*x.Strides[axis]:], strides
}

// Forward implements Op.
func (op Slice) Forward(r *parallel.Runner, in []Operand, out Operand) {
	data, strides := op.part(in[0])
	strided.Move(r, out.Shape, out.Data, out.Strides, data, strides[:])
}

// Backward implements Differentiable.
func (op Slice) Backward(g *Grad) {
	dx, add := g.Accumulate(0)
	if !add {
		clear(dx.Data)
	}
	data, strides := op.part(dx)
	part := strided.Array{Data: data, Shape: g.Out.Shape, Strides: strides[:len(dx.Shape)]}
	strided.Apply(g.R, simd.Add, part, part, g.DOut.Array)
}
