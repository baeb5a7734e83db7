package graph

import (
	"fmt"
	"math"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

func init() {
	register(1, 1, "x", "x limited to [min, max]; the largest finite float32, with its sign, means no bound", Clamp{})
}

// Clamp limits each element to [Min, Max]. JSON has no infinity, so a bound of
// ±math.MaxFloat32 stands for none.
type Clamp struct {
	pointwise
	Min float32 `json:"min"`
	Max float32 `json:"max"`
}

// NewClamp returns the operation that limits to [lo, hi], which may be infinite.
func NewClamp(lo, hi float32) Op {
	if lo == 0 && hi >= math.MaxFloat32 {
		return ReLU
	}
	return finiteClamp(lo, hi)
}

func finiteClamp(lo, hi float32) Clamp {
	return Clamp{Min: max(lo, -math.MaxFloat32), Max: min(hi, math.MaxFloat32)}
}

// ClampOf returns op as a kernel's epilogue, which is On if op is ReLU or a Clamp.
func ClampOf(op Op) kernel.Clamp {
	switch op := op.(type) {
	case Unary:
		if op == ReLU {
			return kernel.ReLU
		}
	case Clamp:
		lo, hi := op.bounds()
		return kernel.Clamp{On: true, Lo: lo, Hi: hi}
	}
	return kernel.Clamp{}
}

func (op Clamp) bounds() (lo, hi float32) {
	lo, hi = op.Min, op.Max
	if lo == -math.MaxFloat32 {
		lo = -inf
	}
	if hi == math.MaxFloat32 {
		hi = inf
	}
	return lo, hi
}

// Name implements Op.
func (Clamp) Name() string { return "clamp" }

// Shape implements Op.
func (op Clamp) Shape(in []Shape) (Shape, error) {
	if op.Min <= op.Max {
		return op.pointwise.Shape(in)
	}
	return nil, fmt.Errorf("[%g, %g] is not a range", op.Min, op.Max)
}

// Forward implements Op.
func (op Clamp) Forward(r *parallel.Runner, in []Operand, out Operand) {
	lo, hi := op.bounds()
	clamp.forward(r, in[0], out, lo, hi)
}

// Backward implements Differentiable. An element at a bound gets no gradient.
func (op Clamp) Backward(g *Grad) {
	lo, hi := op.bounds()
	clamp.backward(g, lo, hi)
}

var clamp = function{
	func(c chunk) { simd.Clamp(c.y, c.x, c.a, c.b) },
	func(c chunk) { simd.Gate(c.g, c.g, c.x, c.a, c.b, 0) },
}

// A closedClamp differs from a Clamp only in its gradient, so it is not registered.
type closedClamp struct{ Clamp }

// NewClosedClamp is NewClamp, except that an element at a bound keeps its gradient.
func NewClosedClamp(lo, hi float32) Op { return closedClamp{finiteClamp(lo, hi)} }

func (op closedClamp) Backward(g *Grad) {
	lo, hi := op.bounds()
	clamp.backward(g, math.Nextafter32(lo, -inf), math.Nextafter32(hi, inf))
}
