package plan

import (
	"slices"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/strided"
)

// isSeparable reports whether a batch can be run in slices: whether every value
// holds its samples one after another along its first axis, each computed from
// that sample alone.
func (p *Program) isSeparable() bool {
	for _, in := range p.ports {
		if len(in.Shape) == 0 || in.Shape[0] != frozen.Batch {
			return false
		}
	}
	for _, v := range slices.Concat(p.inputs, p.nodes, p.outputs) {
		if !v.regular() || int64(v.Shape[0])*int64(frozen.Probes[1]) != int64(v.other[0])*int64(frozen.Probes[0]) {
			return false
		}
		if v.op != nil && !v.keepsSamplesApart() {
			return false
		}
	}
	return true
}

// keepsSamplesApart judges an operation whose result and variable inputs are known
// to grow with the batch along their first axes alone. That already rules out
// reducing, gathering along or moving the batch axis.
func (v *value) keepsSamplesApart() bool {
	notBatch := func(axis int) bool { return strided.Wrap(axis, len(v.Shape)) != 0 }
	switch op := v.op.(type) {
	case graph.Reshape, graph.Permute, graph.Reduce, graph.Gather, graph.Binary:
		return true
	case graph.MatMul:
		return v.in[1].data != nil || len(v.in[1].Shape) > 2
	case graph.Softmax:
		return notBatch(op.Axis)
	case graph.Slice:
		return notBatch(op.Axis)
	case graph.Concat:
		return notBatch(op.Axis)
	case graph.Pad:
		return op.Before[0] == 0 && op.After[0] == 0
	case graph.Unary, graph.Clamp, graph.LeakyReLU, graph.HardSigmoid, graph.Affine, graph.Power,
		graph.Conv, graph.Linear, graph.Pool, graph.AdaptivePool, graph.BatchNorm, graph.LayerNorm, graph.LRN:
		return allConstant(v.in[1:])
	}
	return false // which costs speed, but is never wrong
}
