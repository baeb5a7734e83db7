package layers

import "github.com/quern/quern/autograd"

// A Module is a layer or a whole network. Forward computes on x's tape. Only
// some layers, such as [Dropout] and [BatchNorm], depend on training; the
// others pass it on or ignore it.
type Module interface {
	Forward(x autograd.Value, training bool) autograd.Value
}

// Func turns a function that has no parameters of its own into a [Module].
// Training refuses one that uses a parameter which is neither frozen nor held by the model.
type Func func(x autograd.Value) autograd.Value

// Forward returns f(x).
func (f Func) Forward(x autograd.Value, _ bool) autograd.Value { return f(x) }

// Identity returns its input.
type Identity struct{}

// Forward returns x.
func (Identity) Forward(x autograd.Value, _ bool) autograd.Value { return x }

// Named gives a module a name of its own in place of its index or field name,
// as an OrderedDict does in PyTorch. An empty name adds no level at all: the
// module's contents are named as if its container held them.
type Named struct {
	Name string
	Module
}
