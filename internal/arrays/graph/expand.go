package graph

import (
	"fmt"

	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
)

func init() {
	register(1, 1, "x", "x broadcast with the shape", Expand{})
	register(1, 1, "step ()", "start + i·step, for each i below the count", Range{})
}

// Expand broadcasts its input with the shape To.
type Expand struct {
	anyLayout
	perSample
	To Shape `json:"to"`
}

// Name implements Op.
func (Expand) Name() string { return "expand" }

// Shape implements Op.
func (op Expand) Shape(in []Shape) (Shape, error) {
	if err := op.To.Check(); err != nil {
		return nil, err
	}
	return in[0].Broadcast(op.To)
}

// Forward implements Op.
func (Expand) Forward(r *parallel.Runner, in []Operand, out Operand) {
	strided.Copy(r, out.Array, in[0].Array)
}

// Backward implements Differentiable.
func (Expand) Backward(g *Grad) { strided.Reduce(g.R, strided.Sum, g.Write(0).Array, g.DOut.Array) }

// Range gives Count numbers from Start on, as far apart as its input says. It is how an
// open size becomes a number to compute with.
type Range struct {
	rowMajor
	Start Size `json:"start"`
	Count Size `json:"count"`
}

// Name implements Op.
func (Range) Name() string { return "range" }

// Shape implements Op.
func (op Range) Shape(in []Shape) (Shape, error) {
	if len(in[0]) > 0 || Fixed(MaxInteger).Below(op.Start.Max(op.Count)) || op.Start.Below(Fixed(-MaxInteger)) {
		return nil, fmt.Errorf("cannot count %v numbers from %v, by a step of shape %v", op.Count, op.Start, in[0])
	}
	return Shape{op.Count}, nil
}

// Forward implements Op.
func (op Range) Forward(_ *parallel.Runner, in []Operand, out Operand) {
	for i := range out.Data {
		out.Data[i] = float32(float64(op.Start.n) + float64(i)*float64(in[0].Data[0]))
	}
}
