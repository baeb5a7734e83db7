package layers

import "github.com/quern/quern/autograd"

// Sequential applies its modules in order. Their names are their indices.
type Sequential []Module

// Forward passes x through each module in turn.
func (s Sequential) Forward(x autograd.Value, training bool) autograd.Value {
	c := chain{x: x, training: training}
	c.sequence(s)
	return c.flush()
}

// Residual is a block with a shortcut around it.
type Residual struct {
	Body       Module
	Skip       Module // nil means the input itself
	Activation Module // nil means none
}

// Forward returns Activation(Body(x) + Skip(x)).
func (r Residual) Forward(x autograd.Value, training bool) autograd.Value {
	c := chain{x: x, training: training}
	c.residual(r)
	return c.flush()
}

// Concat applies each of its modules to the same input, as an Inception block
// does. With [Identity] as the first, it is a layer of a DenseNet.
type Concat []Module

// Forward joins the modules' results along the channel axis, 1.
func (c Concat) Forward(x autograd.Value, training bool) autograd.Value {
	results := make([]autograd.Value, len(c))
	for i, m := range c {
		results[i] = m.Forward(x, training)
	}
	return autograd.Concat(1, results...)
}
