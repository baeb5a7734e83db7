package graph

import (
	"github.com/quern/quern/internal/kernel"
	"github.com/quern/quern/internal/parallel"
	"github.com/quern/quern/internal/strided"
)

func init() { register("x", "those positions; negative ones count from the end", Gather{}) }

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
func (op Gather) Shape(in []Type) ([]int, error) {
	if err := arity(in, 1, 1); err != nil {
		return nil, err
	}
	return strided.Gathered(in[0].Shape, op.Axis, op.Indices)
}

func (op Gather) cost(_ []Type, out Type) kernel.Cost {
	run := out.Strides()[strided.Wrap(op.Axis, len(out.Shape))]
	return kernel.Cost{Work: kernel.CallWork / 8 * float64(out.Len()) / float64(run)}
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
