package graph

import "github.com/quern/quern/internal/metal/kernel"

// PooledConv stands in a backward pass for a max Pool that is the only use of a
// Conv with no addend. It takes that result and perhaps its bias. The gradient
// passes the clamp and reaches the bias while it still has the pooled size, which
// leaves the convolution a plain one. The input's gradient may overwrite the input.
type PooledConv struct {
	Pool
	Clamp kernel.Clamp
}

// Backward implements Differentiable.
func (op PooledConv) Backward(g *Grad) {
	kernel.BiasGrad(g.R, op.Clamp, g.Out.Data, g.DOut.Data, g.writeOrTemp(1, g.Out.Shape[1]))
	op.Pool.Backward(g)
}
