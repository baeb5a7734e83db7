package graph

import (
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

func init() { register(1, 1, "x", "scale·x + shift", Affine{}) }

// Affine is Scale·x + Shift.
type Affine struct {
	pointwise
	Scale float32 `json:"scale"`
	Shift float32 `json:"shift"`
}

// Name implements Op.
func (Affine) Name() string { return "affine" }

// Forward implements Op.
func (op Affine) Forward(r *parallel.Runner, in []Operand, out Operand) {
	affine.forward(r, in[0], out, op.Scale, op.Shift)
}

// Backward implements Differentiable.
func (op Affine) Backward(g *Grad) { affine.backward(g, op.Scale, 0) }

var affine = function{
	func(c chunk) { simd.Affine(c.y, c.x, c.a, c.b) },
	func(c chunk) { simd.Affine(c.g, c.g, c.a, 0) },
}
