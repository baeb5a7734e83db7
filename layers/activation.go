package layers

import (
	"cmp"

	"github.com/quern/quern/autograd"
)

// ReLU zeroes negative values.
type ReLU struct{}

// Forward returns max(x, 0).
func (ReLU) Forward(x autograd.Value, _ bool) autograd.Value { return x.ReLU() }

// ReLU6 is [ReLU] with a ceiling.
type ReLU6 struct{}

// Forward returns x limited to [0, 6].
func (ReLU6) Forward(x autograd.Value, _ bool) autograd.Value { return x.HardTanh(0, 6) }

// LeakyReLU scales negative values down.
type LeakyReLU struct {
	Slope float32 // 0 means 0.01
}

// Forward returns x where it is positive, and Slope·x elsewhere.
func (l LeakyReLU) Forward(x autograd.Value, _ bool) autograd.Value {
	return x.LeakyReLU(cmp.Or(l.Slope, 0.01))
}

// Sigmoid is the logistic function.
type Sigmoid struct{}

// Forward returns 1 / (1 + exp(-x)).
func (Sigmoid) Forward(x autograd.Value, _ bool) autograd.Value { return x.Sigmoid() }

// Tanh is the hyperbolic tangent.
type Tanh struct{}

// Forward returns tanh(x).
func (Tanh) Forward(x autograd.Value, _ bool) autograd.Value { return x.Tanh() }

// GELU is the Gaussian error linear unit, in its exact form.
type GELU struct{}

// Forward returns x·Φ(x).
func (GELU) Forward(x autograd.Value, _ bool) autograd.Value { return x.GELU() }

// SiLU is the sigmoid linear unit, also called swish.
type SiLU struct{}

// Forward returns x·sigmoid(x).
func (SiLU) Forward(x autograd.Value, _ bool) autograd.Value { return x.SiLU() }

// HardSigmoid is a piecewise linear [Sigmoid].
type HardSigmoid struct{}

// Forward returns x/6 + 1/2, limited to [0, 1].
func (HardSigmoid) Forward(x autograd.Value, _ bool) autograd.Value { return x.HardSigmoid() }

// HardSwish is [SiLU] made with [HardSigmoid].
type HardSwish struct{}

// Forward returns x·hardsigmoid(x).
func (HardSwish) Forward(x autograd.Value, _ bool) autograd.Value { return x.HardSwish() }

// Softmax turns scores into probabilities. [autograd.CrossEntropy] takes the scores
// themselves, so a classifier does not end in this.
type Softmax struct{}

// Forward returns the softmax along axis 1.
func (Softmax) Forward(x autograd.Value, _ bool) autograd.Value { return x.Softmax(1) }

// LogSoftmax is the logarithm of [Softmax], without its underflow.
type LogSoftmax struct{}

// Forward returns the log-softmax along axis 1.
func (LogSoftmax) Forward(x autograd.Value, _ bool) autograd.Value { return x.LogSoftmax(1) }

// UnitLength scales vectors to length 1, like PyTorch's functional.normalize.
type UnitLength struct{}

// Forward returns x / max(‖x‖, 1e-12), with the Euclidean norm along axis 1.
func (UnitLength) Forward(x autograd.Value, _ bool) autograd.Value {
	return autograd.UnitLength(x, 0, 1e-24)
}
