package graph

import (
	"math"

	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

func init() { register(1, 1, "x", "x to that power", Power{}) }

// Power raises each element to a constant. It is faster than Pow.
type Power struct {
	pointwise
	Exponent float32 `json:"exponent"`
}

// Name implements Op.
func (Power) Name() string { return "power" }

// Forward implements Op.
func (op Power) Forward(r *parallel.Runner, in []Operand, out Operand) {
	power.forward(r, in[0], out, op.Exponent, 0)
}

// Backward implements Differentiable.
func (op Power) Backward(g *Grad) { power.backward(g, op.Exponent, 0) }

var power = function{
	func(c chunk) { raise(c.y, c.x, c.t, c.a) },
	func(c chunk) {
		if c.a == 0 {
			clear(c.g)
			return
		}
		raise(c.u, c.x, c.t, c.a-1)
		simd.Affine(c.u, c.u, c.a, 0)
		simd.Mul(c.g, c.g, c.u)
	},
}

// raise sets dst to x to the power p.
func raise(dst, x, tmp []float32, p float32) {
	switch whole := float64(p); {
	case p == 0.5:
		simd.Sqrt(dst, x)
	case whole != math.Trunc(whole) || math.Abs(whole) > 1<<30:
		simd.Log(dst, x)
		simd.Affine(dst, dst, p, 0)
		simd.Exp(dst, dst)
	default: // repeated squaring, which also serves negative x
		copy(tmp, x)
		simd.Fill(dst, 1)
		if p < 0 {
			simd.Div(tmp, dst, tmp)
		}
		for n := int(math.Abs(whole)); n > 0; n /= 2 {
			if n%2 == 1 {
				simd.Mul(dst, dst, tmp)
			}
			if n > 1 {
				simd.Mul(tmp, tmp, tmp)
			}
		}
	}
}
