package graph

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/simd"
)

func init() { register(1, 1, "x", "x with a count of the value before and after each axis", Pad{}) }

// Pad surrounds a value with Value. Before and After have a count for each axis.
type Pad struct {
	anyLayout
	Before Shape   `json:"before"`
	After  Shape   `json:"after"`
	Value  float32 `json:"value,omitempty"`
}

// Name implements Op.
func (Pad) Name() string { return "pad" }

// Shape implements Op.
func (op Pad) Shape(in []Shape) (Shape, error) {
	shape := slices.Clone(in[0])
	ok := len(op.Before) == len(shape) && len(op.After) == len(shape)
	for i := 0; ok && i < len(shape); i++ {
		before, after := op.Before[i], op.After[i]
		ok = !before.Min(after).Below(Size{}) && !Fixed(MaxLen).Below(before.Max(after))
		shape[i] = shape[i].Add(before).Add(after)
	}
	if !ok {
		return nil, fmt.Errorf("cannot pad shape %v by %v and %v", in[0], op.Before, op.After)
	}
	return shape, nil
}

func (op Pad) separable([]Shape, []bool) bool { return op.Before[0].Is(0) && op.After[0].Is(0) }

// inside returns the part of padded that holds the input, which has the given shape.
func (op Pad) inside(padded Operand, shape []int) strided.Array {
	at := 0
	for i, n := range op.Before {
		at += n.Int() * padded.Strides[i]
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
