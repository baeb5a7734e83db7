package onnx

import (
	"slices"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
)

// variables returns the values that depend on an input.
func (net *network) variables() map[*value]bool {
	varies := map[*value]bool{}
	for _, v := range net.inputs {
		varies[v] = true
	}
	for _, v := range net.steps {
		varies[v] = slices.ContainsFunc(v.in, func(in *value) bool { return varies[in] })
	}
	return varies
}

// keepsSamplesApart proves, or fails to prove, that a network of fixed shapes does the same
// to each sample on its own. It shows by induction that every value that depends on an input
// is the samples' own values laid end to end along its first axis.
func (net *network) keepsSamplesApart() bool {
	if len(net.inputs) == 0 || net.inputs[0].rank() < 2 {
		return false
	}
	batch, varies := net.inputs[0].shape[0], net.variables()
	for _, v := range slices.Concat(net.inputs, net.outputs) {
		if !varies[v] || v.rank() == 0 || v.shape[0] != batch {
			return false
		}
	}
	for _, v := range net.steps {
		if varies[v] && (v.rank() == 0 || v.shape[0]%batch != 0 || !perSample(v, varies)) {
			return false
		}
	}
	return true
}

// perSample reports whether v's operation keeps blocks along the first axis apart and in order.
// Import makes no negative axes.
func perSample(v *value, varies map[*value]bool) bool {
	x := v.in[0]
	firstAlone := !slices.ContainsFunc(v.in[1:], func(in *value) bool { return varies[in] })
	aligned := !slices.ContainsFunc(v.in, func(in *value) bool {
		if varies[in] {
			return in.rank() != v.rank() || in.shape[0] != v.shape[0]
		}
		return in.rank() == v.rank() && in.shape[0] != 1
	})
	switch op := v.op.(type) {
	case graph.Identity, graph.Reshape, graph.Unary, graph.Clamp, graph.LeakyReLU, graph.HardSigmoid,
		graph.Affine, graph.Power, graph.Pool, graph.LRN:
		return true
	case graph.Conv, graph.BatchNorm:
		return firstAlone
	case graph.Linear:
		return firstAlone && x.rank() > 1
	case graph.LayerNorm:
		return firstAlone && x.rank() > v.in[1].rank()
	case graph.Binary:
		return aligned
	case graph.MatMul:
		return aligned && v.rank() > 2
	case graph.Concat:
		return op.Axis > 0 && !slices.ContainsFunc(v.in, func(in *value) bool { return !varies[in] })
	case graph.Reduce:
		return len(op.Axes) > 0 && !slices.Contains(op.Axes, 0)
	case graph.Permute:
		return op.Axes[0] == 0
	case graph.Pad:
		return op.Before[0] == 0 && op.After[0] == 0
	case graph.Softmax:
		return op.Axis > 0
	case graph.Slice:
		return op.Axis > 0
	case graph.Gather:
		return op.Axis > 0
	}
	return false
}

// freeBatch makes g, the graph of a network that keeps its samples apart, take any number of them.
func (net *network) freeBatch(g *frozen.Graph) {
	for _, in := range g.Inputs {
		in.Shape[0] = frozen.Batch
	}
	varies := net.variables()
	for i, v := range net.steps {
		if _, ok := v.op.(graph.Reshape); ok && varies[v] {
			g.Nodes[i].Op = graph.Reshape{To: append([]int{-1}, v.shape[1:]...)}
		}
	}
}
