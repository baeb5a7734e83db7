package autograd

import (
	"slices"

	"github.com/quern/quern/tensor"
)

// A Param is a tensor to be trained. It outlives any tape, and may be used any
// number of times on one.
type Param struct {
	// Value is contiguous.
	Value *tensor.Tensor
	// Grad is the sum of the gradients since ZeroGrad, or nil if there has been none.
	Grad *tensor.Tensor
	// Frozen makes the parameter a constant, for which no gradient is computed.
	Frozen bool

	store *tensor.Tensor // Grad's memory, kept while Grad is nil
}

// NewParam returns a parameter with the given value, which it shares if that is contiguous.
func NewParam(value *tensor.Tensor) *Param { return &Param{Value: value.Contiguous()} }

// ZeroGrad sets Grad to nil. The next Backward overwrites the tensor that it was.
func (p *Param) ZeroGrad() { p.Grad = nil }

// startGrad gives p an uninitialised Grad.
func (p *Param) startGrad(shape []int) {
	if p.store != nil {
		if _, have, _ := p.store.Raw(); slices.Equal(have, shape) {
			p.Grad = p.store
			return
		}
	}
	p.store = tensor.New(shape...)
	p.Grad = p.store
}
