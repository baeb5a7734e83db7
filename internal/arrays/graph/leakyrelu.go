package graph

import (
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

func init() { register(1, 1, "x", "slope·x where x is negative, and x elsewhere", LeakyReLU{}) }

// LeakyReLU multiplies negative elements by Slope.
type LeakyReLU struct {
	pointwise
	Slope float32 `json:"slope"`
}

// Name implements Op.
func (LeakyReLU) Name() string { return "leaky_relu" }

// Forward implements Op.
func (op LeakyReLU) Forward(r *parallel.Runner, in []Operand, out Operand) {
	leakyReLU.forward(r, in[0], out, op.Slope, 0)
}

// Activate implements kernel.Activation.
func (op LeakyReLU) Activate(y []float32, s *parallel.Scratch) { leakyReLU.activate(y, s, op.Slope, 0) }

// Backward implements Differentiable.
func (op LeakyReLU) Backward(g *Grad) { leakyReLU.backward(g, op.Slope, 0) }

var leakyReLU = function{
	func(c chunk) {
		simd.Clamp(c.t, c.x, -inf, 0)
		simd.Clamp(c.y, c.x, 0, inf)
		simd.Axpy(c.a, c.t, c.y)
	},
	func(c chunk) { simd.Gate(c.g, c.g, c.x, 0, inf, c.a) },
}
