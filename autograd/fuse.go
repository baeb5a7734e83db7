package autograd

import (
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
)

// fusePooling joins a max pooling to the convolution before it. Only now is it
// known that nothing else gives that convolution a gradient.
func (t *Tape) fusePooling(id int) {
	n := &t.nodes[id]
	pool, ok := n.op.(graph.Pool)
	if !ok || !pool.Max || n.in[0] != id-1 {
		return
	}
	x := &t.nodes[id-1]
	if conv, ok := x.op.(graph.Conv); ok && !conv.Add && !x.hasGrad() && !x.keep {
		n.op, n.in = graph.PooledConv{Pool: pool, Clamp: conv.Clamp}, t.hold([]int{id - 1}, x.in[2:])
		conv.Epilogue = graph.Epilogue{}
		x.op, x.in, x.private = conv, x.in[:2], true
	}
}

// fuseConv joins a batch norm to the convolution before it, where the kernels make their
// gradients together. It then returns the convolution, which Backward has no more to do for.
func (t *Tape) fuseConv(id int) *node {
	norm, ok := t.nodes[id].op.(graph.Normalize)
	if !ok || t.nodes[id].spent {
		return nil
	}
	in := t.nodes[id].in
	conv, ok := t.nodes[in[0]].op.(graph.ConvMoments)
	if !ok {
		return nil
	}
	own := t.nodes[in[0]].in
	x, w := &t.nodes[own[0]], &t.nodes[own[1]]
	if !x.needsGrad || !w.needsGrad || !conv.Geometry(x.value.Shape, w.value.Shape).JoinsGrads(x.value.Shape[0]) {
		return nil
	}
	joint := graph.JointConv{Normalize: norm, Conv: conv.Conv}
	if before, ok := x.op.(graph.Normalize); ok && t.firstUse(own[0]) == in[0] && !slices.Contains(in, own[0]) {
		joint.Before = kernel.NormSums{X: t.live(x.in[0]).value.Data, Mean: t.nodes[x.in[3]].value.Data, Clamp: before.Clamp}
		before.Sums = t.pool.get(2 * len(joint.Before.Mean)).data()[:2*len(joint.Before.Mean)]
		x.op, joint.Before.Sums = before, before.Sums
	}
	t.nodes[id].op, t.nodes[id].in = joint, t.hold(own, in)
	return &t.nodes[in[0]]
}

// firstUse returns the first node that takes id, which is the last to give it a gradient.
func (t *Tape) firstUse(id int) int {
	return id + slices.IndexFunc(t.nodes[id:], func(n node) bool { return slices.Contains(n.in, id) })
}
