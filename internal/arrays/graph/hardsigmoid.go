package graph

import (
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

func init() { register(1, 1, "x", "slope·x + shift, limited to [0, 1]", HardSigmoid{}) }

// HardSigmoid is Slope·x + Shift, limited to [0, 1].
type HardSigmoid struct {
	pointwise
	Slope float32 `json:"slope"`
	Shift float32 `json:"shift"`
}

// Name implements Op.
func (HardSigmoid) Name() string { return "hard_sigmoid" }

// Forward implements Op.
func (op HardSigmoid) Forward(r *parallel.Runner, in []Operand, out Operand) {
	hardSigmoid.forward(r, in[0], out, op.Slope, op.Shift)
}

// Activate implements kernel.Activation.
func (op HardSigmoid) Activate(y []float32, s *parallel.Scratch) {
	hardSigmoid.activate(y, s, op.Slope, op.Shift)
}

// Backward implements Differentiable.
func (op HardSigmoid) Backward(g *Grad) { hardSigmoid.backward(g, op.Slope, op.Shift) }

var hardSigmoid = function{
	func(c chunk) { simd.Affine(c.y, c.x, c.a, c.b); simd.Clamp(c.y, c.y, 0, 1) },
	func(c chunk) { simd.Gate(c.g, c.g, c.y, 0, 1, 0); simd.Affine(c.g, c.g, c.a, 0) },
}
