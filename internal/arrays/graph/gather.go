package graph

import (
	"fmt"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
)

func init() { register(1, 1, "x", "those positions; negative ones count from the end", Gather{}) }

// Gather takes the positions Indices along Axis. They may repeat, and negative
// ones count from the end.
type Gather struct {
	anyLayout
	perSample
	Axis    int   `json:"axis"`
	Indices []int `json:"indices"`
}

// Name implements Op.
func (Gather) Name() string { return "gather" }

// Shape implements Op.
func (op Gather) Shape(in []Shape) (Shape, error) {
	x := in[0]
	axis, err := x.axis(op.Axis)
	if err != nil {
		return nil, err
	}
	for _, i := range op.Indices {
		if x[axis].Below(Fixed(max(i, -(i+1))).Plus(1)) || i > MaxLen || i < -MaxLen {
			return nil, fmt.Errorf("index %d is outside axis %d of shape %v", i, axis, x)
		}
	}
	return x.With(axis, Fixed(len(op.Indices))), nil
}

// Cost implements coster.
func (op Gather) Cost(_ []Type, out Type) kernel.Cost {
	return byRuns(out, strided.Wrap(op.Axis, len(out.Shape)))
}

// Forward implements Op.
func (op Gather) Forward(r *parallel.Runner, in []Operand, out Operand) {
	strided.Gather(r, out.Array, in[0].Array, strided.Wrap(op.Axis, len(out.Shape)), op.Indices)
}

// Backward implements Differentiable.
func (op Gather) Backward(g *Grad) {
	dx := g.zeroed(0)
	strided.Scatter(g.R, dx.Array, g.DOut.Array, strided.Wrap(op.Axis, len(dx.Shape)), op.Indices)
}
