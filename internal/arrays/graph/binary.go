package graph

import (
	"maps"
	"math"
	"slices"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/simd"
)

// A Binary is an element-wise function of two values, which broadcast.
type Binary string

// The binary functions.
const (
	Add     Binary = "add"
	Sub     Binary = "sub"
	Mul     Binary = "mul"
	Div     Binary = "div"
	Maximum Binary = "maximum"
	Minimum Binary = "minimum"
	Pow     Binary = "pow"
)

var binaries = map[Binary]func(dst, a, b []float32){
	Add: simd.Add, Sub: simd.Sub, Mul: simd.Mul, Div: simd.Div, Maximum: simd.Max, Minimum: simd.Min, Pow: simd.Pow,
}

func init() {
	register(2, 2, "a, b", "element-wise, with NumPy's broadcasting", slices.Collect(maps.Keys(binaries))...)
}

// Name implements Op.
func (op Binary) Name() string { return string(op) }

// Shape implements Op.
func (Binary) Shape(in []Shape) (Shape, error) {
	return in[0].Broadcast(in[1])
}

// Layouts implements Op.
func (Binary) Layouts(in []Type, want []Layout) Layout { return keepLayout(in, want) }

// Forward implements Op.
func (op Binary) Forward(r *parallel.Runner, in []Operand, out Operand) {
	strided.Apply(r, binaries[op], out.Array, in[0].Array, in[1].Array)
}

func (Binary) inPlace()                       {}
func (Binary) separable([]Shape, []bool) bool { return true }

// Cost implements coster.
func (op Binary) Cost(_ []Type, out Type) kernel.Cost {
	if op == Pow {
		return kernel.Cost{Work: kernel.CallWork / 8 * float64(out.Len())}
	}
	return kernel.Cost{}
}

// Backward implements Differentiable.
func (op Binary) Backward(g *Grad) {
	for i, x := range g.In {
		switch {
		case !g.Needs(i):
		case op == Add || op == Sub && i == 0:
			if sameShape(x, g.Out) {
				g.Hand(i)
			} else {
				strided.Reduce(g.R, strided.Sum, g.Write(i).Array, g.DOut.Array)
			}
		case sameShape(x, g.Out):
			op.derive(g, i, g.Write(i))
		default:
			d := g.tempLike(g.Out)
			op.derive(g, i, d)
			strided.Reduce(g.R, strided.Sum, g.Write(i).Array, d.Array)
		}
	}
}

// derive sets d, which is like the result, to the gradient of input i before
// broadcasting is undone.
func (op Binary) derive(g *Grad, i int, d Operand) {
	set := func(f func(dst, a, b []float32), a, b Operand) { strided.Apply(g.R, f, d.Array, a.Array, b.Array) }
	self, other := g.In[i], g.In[1-i]
	switch {
	case op == Sub:
		Neg.Forward(g.R, []Operand{g.DOut}, d)
		return
	case op == Mul:
		set(simd.Mul, g.DOut, other)
		return
	case op == Div && i == 0:
		set(simd.Div, g.DOut, other)
		return
	case op == Div:
		set(negatedQuotient, g.Out, self)
	case op == Maximum:
		set(step, self, other)
	case op == Minimum:
		set(step, other, self)
	case op == Pow && i == 0:
		set(powByBase, self, other)
	case op == Pow:
		set(logOfBase, other, self)
		set(simd.Mul, d, g.Out)
	}
	set(simd.Mul, d, g.DOut)
}

func negatedQuotient(dst, a, b []float32) {
	simd.Div(dst, a, b)
	simd.Affine(dst, dst, -1, 0)
}

// step is 1 where a > b and 0 where a < b. A tie shares the gradient evenly.
func step(dst, a, b []float32) {
	simd.Sub(dst, a, b)
	sign(dst, dst)
	simd.Affine(dst, dst, 0.5, 0.5)
}

// powByBase is b·aᵇ⁻¹, and 0 where b is, even if a is 0 too.
func powByBase(dst, a, b []float32) {
	sign(dst, b)
	simd.Abs(dst, dst)
	simd.Sub(dst, b, dst)
	simd.Pow(dst, a, dst)
	simd.Mul(dst, dst, b)
}

// logOfBase is log a, but 0 where a is 0 and b is not negative, as in PyTorch.
func logOfBase(dst, a, b []float32) {
	sign(dst, b)
	simd.Clamp(dst, dst, -1, 0)
	simd.Affine(dst, dst, 1, 1)
	simd.Gate(dst, dst, a, -math.SmallestNonzeroFloat32, math.SmallestNonzeroFloat32, 0)
	simd.Add(dst, dst, a)
	simd.Log(dst, dst)
}
