package layers

import (
	"github.com/quern/quern/autograd"
	"github.com/quern/quern/tensor"
)

// CrossEntropy is the loss for a choice of one class. The zero value is the plain
// loss. The weights must not change until after the backward pass.
type CrossEntropy struct {
	ClassWeights  []float32 // one for each class, or nil
	SampleWeights []float32 // one for each sample of the batch, or nil
	Smoothing     float32   // the share of each target that is spread over all classes
}

// Loss returns the mean loss of logits (batch, classes) against the labels. In
// that mean a sample counts by its own weight times its class's.
func (c CrossEntropy) Loss(logits autograd.Value, labels []int) autograd.Value {
	return autograd.CrossEntropy(logits, labels, autograd.Weighting{
		Classes: c.ClassWeights, Samples: c.SampleWeights, Smoothing: c.Smoothing,
	})
}

// BCEWithLogits is binary cross-entropy, the loss for independent yes-or-no answers.
type BCEWithLogits struct{}

// Loss returns the mean loss of logits, before any sigmoid, against
// probabilities of the same shape.
func (BCEWithLogits) Loss(logits autograd.Value, targets *tensor.Tensor) autograd.Value {
	return autograd.BCEWithLogits(logits, logits.Tape().Input(targets))
}

// MSE is the mean squared error, the loss for regression.
type MSE struct{}

// Loss returns the mean squared difference between x and targets of the same shape.
func (MSE) Loss(x autograd.Value, targets *tensor.Tensor) autograd.Value {
	return autograd.MSE(x, x.Tape().Input(targets))
}
