package layers

import "github.com/quern/quern/autograd"

// Flatten turns each sample into a vector.
type Flatten struct{}

// Forward keeps x's first axis and merges the rest.
func (Flatten) Forward(x autograd.Value, _ bool) autograd.Value { return x.Flatten() }

// Dropout zeroes random values during training, and scales the rest so as to
// keep the mean. It draws from the tape's generator: see [autograd.Tape.Seed].
type Dropout struct {
	P float64 // the probability of a zero; 0 drops nothing, where PyTorch's default is 0.5
}

// Forward returns x itself unless training.
func (d Dropout) Forward(x autograd.Value, training bool) autograd.Value {
	if !training {
		return x
	}
	return autograd.Dropout(x, d.P)
}
