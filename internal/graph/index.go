package graph

import (
	"fmt"
	"math"
	"slices"

	"github.com/quern/quern/internal/parallel"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/internal/strided"
)

func init() { Register(Slice{}, Pad{}, Concat{}, Gather{}) }

// Slice takes every Step'th position from Start up to End along Axis. As in
// Python, negative positions count from the end, and both are limited to the axis.
type Slice struct {
	anyLayout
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

// Pad surrounds a value with Value. Before and After have a count for each axis.
type Pad struct {
	anyLayout
	Before []int   `json:"before"`
	After  []int   `json:"after"`
	Value  float32 `json:"value,omitempty"`
}

// Name implements Op.
func (Pad) Name() string { return "pad" }

// Shape implements Op.
func (op Pad) Shape(in []Type) ([]int, error) {
	if err := arity(in, 1, 1); err != nil {
		return nil, err
	}
	shape := slices.Clone(in[0].Shape)
	ok := len(op.Before) == len(shape) && len(op.After) == len(shape)
	for i := 0; ok && i < len(shape); i++ {
		ok = min(op.Before[i], op.After[i]) >= 0 && max(op.Before[i], op.After[i]) <= MaxLen
		shape[i] += op.Before[i] + op.After[i]
	}
	if !ok {
		return nil, fmt.Errorf("cannot pad shape %v by %v and %v", in[0].Shape, op.Before, op.After)
	}
	return shape, nil
}

// inside returns the part of padded that holds the input, which has the given shape.
func (op Pad) inside(padded Operand, shape []int) strided.Array {
	at := 0
	for i, n := range op.Before {
		at += n * padded.Strides[i]
	}
	return strided.Array{Data: padded.Data[at:], Shape: shape, Strides: padded.Strides}
}

// Forward implements Op.
func (op Pad) Forward(r *parallel.Runner, in []Operand, out Operand) {
	simd.Fill(out.Data, op.Value)
	strided.Copy(r, op.inside(out, in[0].Shape), in[0].Array)
}

// Backward implements Differentiable.
func (op Pad) Backward(g *Grad) {
	strided.Copy(g.R, g.Write(0).Array, op.inside(g.DOut, g.In[0].Shape))
}

// Concat joins its inputs along Axis.
type Concat struct {
	anyLayout
	Axis int `json:"axis"`
}

// Name implements Op.
func (Concat) Name() string { return "concat" }

// Shape implements Op.
func (op Concat) Shape(in []Type) ([]int, error) {
	if err := arity(in, 1, math.MaxInt); err != nil {
		return nil, err
	}
	shape := in[0].Shape
	_, err := strided.Axis(op.Axis, shape)
	for i := 1; err == nil && i < len(in); i++ {
		if shape, err = strided.Joined(shape, in[i].Shape, op.Axis); err == nil {
			err = CheckShape(shape)
		}
	}
	return shape, err
}

// cut returns the part at the start of whole that is shaped like x, and
// advances whole past it.
func (op Concat) cut(whole *Operand, x Operand) strided.Array {
	axis := strided.Wrap(op.Axis, len(x.Shape))
	part := strided.Array{Data: whole.Data, Shape: x.Shape, Strides: whole.Strides}
	whole.Data = whole.Data[x.Shape[axis]*whole.Strides[axis]:]
	return part
}

// Forward implements Op.
func (op Concat) Forward(r *parallel.Runner, in []Operand, out Operand) {
	for _, x := range in {
		strided.Copy(r, op.cut(&out, x), x.Array)
	}
}

// Backward implements Differentiable.
func (op Concat) Backward(g *Grad) {
	rest := g.DOut
	for i, x := range g.In {
		part := op.cut(&rest, x)
		if !g.Needs(i) {
			continue
		}
		if dx, add := g.Accumulate(i); add {
			strided.Apply(g.R, simd.Add, dx.Array, dx.Array, part)
		} else {
			strided.Copy(g.R, dx.Array, part)
		}
	}
}

// Gather takes the positions Indices along Axis. They may repeat, and negative
// ones count from the end.
type Gather struct {
	anyLayout
	Axis    int   `json:"axis"`
	Indices []int `json:"indices"`
}

// Name implements Op.
func (Gather) Name() string { return "gather" }

// Shape implements Op.
func (op Gather) Shape(in []Type) ([]int, error) {
	if err := arity(in, 1, 1); err != nil {
		return nil, err
	}
	return strided.Gathered(in[0].Shape, op.Axis, op.Indices)
}

// Forward implements Op.
func (op Gather) Forward(r *parallel.Runner, in []Operand, out Operand) {
	strided.Gather(r, out.Array, in[0].Array, strided.Wrap(op.Axis, len(out.Shape)), op.Indices)
}

// Backward implements Differentiable.
func (op Gather) Backward(g *Grad) {
	dx, add := g.Accumulate(0)
	if !add {
		clear(dx.Data)
	}
	strided.Scatter(g.R, dx.Array, g.DOut.Array, strided.Wrap(op.Axis, len(dx.Shape)), op.Indices)
}
