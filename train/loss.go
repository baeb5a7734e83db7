package train

import (
	"fmt"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/tensor"
)

// crossEntropy returns the default loss.
func (c Config) crossEntropy() Loss {
	ce := autograd.Weighting{Classes: c.ClassWeights, Smoothing: c.Smoothing}
	return func(logits autograd.Value, b data.Batch) autograd.Value {
		if c.SampleWeights != nil {
			ce.Samples = ce.Samples[:0]
			for _, i := range b.Indices {
				ce.Samples = append(ce.Samples, c.SampleWeights[i])
			}
		}
		switch {
		case c.weight(b) > 0:
			return ce.CrossEntropy(logits, b.Labels)
		case c.Group != nil && c.Smoothing > 0 && c.ClassWeights != nil:
			return c.smoothingSum(logits, b)
		}
		return logits.Scale(0).Sum() // the weighted mean would be 0/0
	}
}

// weight returns what the loss of a batch is a mean over: its samples' weights times their
// classes', and so for a custom loss their number.
func (c Config) weight(b data.Batch) (sum float64) {
	for i, label := range b.Labels {
		sum += float64(weightAt(c.SampleWeights, b.Indices[i])) * float64(weightAt(c.ClassWeights, label))
	}
	return sum
}

// weightAt leaves a label that is out of range for the loss to refuse.
func weightAt(weights []float32, i int) float32 {
	if i < 0 || i >= len(weights) {
		return 1
	}
	return weights[i]
}

// smoothingSum returns what samples of weightless classes add to the loss of a batch that
// has weight elsewhere: the share of their targets that smoothing gives to other classes.
func (c Config) smoothingSum(logits autograd.Value, b data.Batch) autograd.Value {
	classes := len(c.ClassWeights)
	factors := make([]float32, 0, len(b.Indices)*classes)
	for _, i := range b.Indices {
		for _, w := range c.ClassWeights {
			factors = append(factors, -c.Smoothing/float32(classes)*weightAt(c.SampleWeights, i)*w)
		}
	}
	return logits.LogSoftmax(1).Mul(logits.Tape().Input(tensor.From(factors, len(b.Indices), classes))).Sum()
}

// countHits returns loss, extended to count the batch's right answers in r.hits. It refuses
// outputs that the classes could not name when the model is frozen.
func (r *run) countHits(loss Loss, classes int) Loss {
	return func(logits autograd.Value, b data.Batch) autograd.Value {
		if logits.Rank() == 4 && isPixel(logits.Shape()) {
			logits = logits.Flatten()
		}
		if logits.Rank() == 2 && logits.Dim(1) != classes {
			panic(fmt.Errorf("the model has %d outputs, but the data has %d classes", logits.Dim(1), classes))
		}
		value := loss(logits, b)
		if r.logits == nil || r.logits.Dim(0) < len(b.Labels) {
			r.logits = tensor.New(logits.Shape()...)
		}
		logits.CopyTo(r.logits.Slice(0, 0, len(b.Labels)))
		scores := r.logits.Data()
		r.hits = 0
		for i, label := range b.Labels {
			if argmax(scores[i*classes:][:classes]) == label {
				r.hits++
			}
		}
		return value
	}
}
