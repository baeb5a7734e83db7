package graph

import (
	"fmt"
	"math"

	"github.com/quern/quern/internal/kernel"
	"github.com/quern/quern/internal/parallel"
	"github.com/quern/quern/internal/simd"
)

func init() { Register(Clamp{}, LeakyReLU{}, HardSigmoid{}, Affine{}, Power{}) }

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
func (op Clamp) Shape(in []Type) ([]int, error) {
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

// Backward implements Differentiable.
func (op HardSigmoid) Backward(g *Grad) { hardSigmoid.backward(g, op.Slope, op.Shift) }

var hardSigmoid = function{
	func(c chunk) { simd.Affine(c.y, c.x, c.a, c.b); simd.Clamp(c.y, c.y, 0, 1) },
	func(c chunk) { simd.Gate(c.g, c.g, c.y, 0, 1, 0); simd.Affine(c.g, c.g, c.a, 0) },
}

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

// Power raises each element to a constant. Unlike Pow, it runs on vector kernels.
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
