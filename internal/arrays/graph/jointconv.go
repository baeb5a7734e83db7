package graph

import "github.com/quern/quern/internal/metal/kernel"

// JointConv stands in a backward pass for a Normalize and the ConvMoments that it follows, where
// kernel.ConvGrad takes that one's shape. Its inputs are the convolution's x and weight, which both
// need a gradient, and then the norm's. It may overwrite the first of those.
type JointConv struct {
	Normalize
	Conv   Conv
	Before kernel.NormSums // for a Normalize that made x, if x gets no later gradient
}

// Staged implements Stager.
func (op JointConv) Staged() bool { return op.Conv.Staged() }

// Backward implements Differentiable.
func (op JointConv) Backward(g *Grad) {
	defer g.R.Release(g.R.Mark())
	op.Conv.bothGrads(g, kernel.ConvGrad{After: op.grad(g, 2, g.In[2].Data), Before: op.Before})
}
