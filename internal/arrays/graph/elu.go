package graph

import (
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

func init() { register(1, 1, "x", "alpha·(eˣ − 1) where x is negative, and x elsewhere", ELU{}) }

// ELU is the exponential linear unit, which falls towards -Alpha below zero.
type ELU struct {
	pointwise
	Alpha float32 `json:"alpha"`
}

// Name implements Op.
func (ELU) Name() string { return "elu" }

// Forward implements Op.
func (op ELU) Forward(r *parallel.Runner, in []Operand, out Operand) {
	elu.forward(r, in[0], out, op.Alpha, 0)
}

// Activate implements kernel.Activation.
func (op ELU) Activate(y []float32, s *parallel.Scratch) { elu.activate(y, s, op.Alpha, 0) }

// Backward implements Differentiable.
func (op ELU) Backward(g *Grad) { elu.backward(g, op.Alpha, 0) }

var elu = function{
	func(c chunk) { simd.ELU(c.y, c.x, c.a) },
	func(c chunk) { // alpha·eˣ, or 1
		simd.Clamp(c.t, c.x, -inf, 0)
		simd.Exp(c.t, c.t)
		scaleFlushed(c.g, c.t)
		simd.Gate(c.g, c.g, c.x, 0, inf, c.a)
	},
}
