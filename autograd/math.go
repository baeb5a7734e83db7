package autograd

import (
	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/strided"
)

// Add returns v + w.
func (v Value) Add(w Value) Value { return apply(graph.Add, v, w) }

// Sub returns v - w.
func (v Value) Sub(w Value) Value { return apply(graph.Sub, v, w) }

// Mul returns the element-wise product of v and w.
func (v Value) Mul(w Value) Value { return apply(graph.Mul, v, w) }

// Div returns the element-wise quotient of v and w.
func (v Value) Div(w Value) Value { return apply(graph.Div, v, w) }

// Maximum returns the larger of each pair of elements. A tie shares the gradient.
func (v Value) Maximum(w Value) Value { return apply(graph.Maximum, v, w) }

// Minimum returns the smaller of each pair of elements. A tie shares the gradient.
func (v Value) Minimum(w Value) Value { return apply(graph.Minimum, v, w) }

// Pow raises each element to the power p.
func (v Value) Pow(p float32) Value { return apply(graph.Power{Exponent: p}, v) }

// PowValue raises each element of v to that of w.
func (v Value) PowValue(w Value) Value { return apply(graph.Pow, v, w) }

// Scale returns v multiplied by s.
func (v Value) Scale(s float32) Value { return apply(graph.Affine{Scale: s}, v) }

// Shift returns v with s added to each element.
func (v Value) Shift(s float32) Value { return apply(graph.Affine{Scale: 1, Shift: s}, v) }

// Neg returns -v.
func (v Value) Neg() Value { return apply(graph.Neg, v) }

// Abs returns the magnitude of each element.
func (v Value) Abs() Value { return apply(graph.Abs, v) }

// Sqrt returns the square root of each element.
func (v Value) Sqrt() Value { return apply(graph.Sqrt, v) }

// Exp returns e to the power of each element.
func (v Value) Exp() Value { return apply(graph.Exp, v) }

// Log returns the natural logarithm of each element.
func (v Value) Log() Value { return apply(graph.Log, v) }

// Erf returns the error function of each element.
func (v Value) Erf() Value { return apply(graph.Erf, v) }

// ReLU returns max(v, 0).
func (v Value) ReLU() Value { return apply(graph.ReLU, v) }

// Clamp limits each element to [lo, hi], which may be infinite. An element at a
// bound keeps its gradient.
func (v Value) Clamp(lo, hi float32) Value {
	if !v.meta().needsGrad || v.tape.NoGrad {
		return v.HardTanh(lo, hi) // the same numbers, in a form that can be frozen
	}
	return apply(graph.NewClosedClamp(lo, hi), v)
}

// HardTanh is Clamp as an activation: as in ReLU, an element at a bound gets no
// gradient. HardTanh(0, 6) is ReLU6.
func (v Value) HardTanh(lo, hi float32) Value { return apply(graph.NewClamp(lo, hi), v) }

// LeakyReLU multiplies negative elements by slope.
func (v Value) LeakyReLU(slope float32) Value { return apply(graph.LeakyReLU{Slope: slope}, v) }

// ELU returns alpha·(exp(v) - 1) where v is negative, and v elsewhere.
func (v Value) ELU(alpha float32) Value { return apply(graph.ELU{Alpha: alpha}, v) }

// Sigmoid returns 1 / (1 + exp(-v)).
func (v Value) Sigmoid() Value { return apply(graph.Sigmoid, v) }

// Tanh returns the hyperbolic tangent of each element.
func (v Value) Tanh() Value { return apply(graph.Tanh, v) }

// GELU returns v·Φ(v), where Φ is the exact normal distribution function.
func (v Value) GELU() Value { return apply(graph.GELU, v) }

// SiLU returns v·Sigmoid(v).
func (v Value) SiLU() Value { return apply(graph.SiLU, v) }

// Softplus returns log(1 + exp(v)).
func (v Value) Softplus() Value { return apply(graph.Softplus, v) }

// HardSigmoid returns v/6 + 1/2, limited to [0, 1].
func (v Value) HardSigmoid() Value { return apply(graph.HardSigmoid{Slope: 1.0 / 6, Shift: 0.5}, v) }

// HardSwish returns v·HardSigmoid(v).
func (v Value) HardSwish() Value { return apply(graph.HardSwish, v) }

// Softmax turns scores along an axis into probabilities.
func (v Value) Softmax(axis int) Value { return apply(graph.Softmax{Axis: v.axis("softmax", axis)}, v) }

// LogSoftmax returns the logarithm of Softmax, without its underflow.
func (v Value) LogSoftmax(axis int) Value {
	return apply(graph.Softmax{Log: true, Axis: v.axis("log_softmax", axis)}, v)
}

// Sum adds along the given axes, or all if none is given, and drops them.
func (v Value) Sum(axes ...int) Value { return v.reduce(graph.Sum, axes) }

// Mean averages along the given axes, or all if none is given, and drops them.
func (v Value) Mean(axes ...int) Value { return v.reduce(graph.Mean, axes) }

// Max takes the largest element along the given axes, or all if none is given,
// and drops them. Equal maxima share the gradient.
func (v Value) Max(axes ...int) Value { return v.reduce(graph.Max, axes) }

func (v Value) reduce(kind strided.Reduction, axes []int) Value {
	op := graph.Reduce{Kind: kind}
	op.Axes = v.axes(op.Name(), axes)
	return apply(op, v)
}

// MatMul multiplies the matrices in the last two axes of v and w. Any axes before
// those broadcast.
func (v Value) MatMul(w Value) Value { return apply(graph.MatMul{}, v, w) }
