package autograd

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
)

// CrossEntropy returns the mean cross-entropy between the softmax of logits
// (batch, classes) and the labels. It is the loss for a choice of one class.
func CrossEntropy(logits Value, labels []int) Value { return Weighting{}.CrossEntropy(logits, labels) }

// A Weighting adjusts cross-entropy. Its slices must not change until after Backward.
type Weighting struct {
	Classes   []float32 // a weight for each class, or nil
	Samples   []float32 // a weight for each sample of the batch, or nil
	Smoothing float32   // the share of each target that is spread over all classes
}

// CrossEntropy is the function [CrossEntropy] with a weighted mean, in which each
// sample counts by its own weight times that of its label's class.
func (w Weighting) CrossEntropy(logits Value, labels []int) Value {
	scores := logits.LogSoftmax(-1)
	return apply(graph.NLL{Labels: logits.tape.hold(labels), ClassWeights: w.Classes, SampleWeights: w.Samples, Smoothing: w.Smoothing}, scores)
}

// BCEWithLogits returns the mean binary cross-entropy between the sigmoid of
// logits and targets, which are probabilities of the same shape. It is the loss
// for independent yes-or-no answers.
func BCEWithLogits(logits, targets Value) Value {
	checkSame("bce_with_logits", logits, targets)
	// Neither term cancels the other, so a small loss keeps its precision.
	positive := logits.Neg().Softplus().Mul(targets)
	negative := logits.Softplus().Mul(apply(graph.Affine{Scale: -1, Shift: 1}, targets))
	return positive.Add(negative).Mean()
}

// MSE returns the mean squared difference between two values of the same shape.
func MSE(x, targets Value) Value {
	checkSame("mse", x, targets)
	return x.Sub(targets).Pow(2).Mean()
}

// checkSame refuses broadcasting, which in a loss is nearly always a mistake.
func checkSame(op string, a, b Value) {
	if !slices.Equal(a.shape(), b.shape()) {
		panic(fmt.Sprintf("autograd: %s: shapes %v and %v differ", op, a.shape(), b.shape()))
	}
}
