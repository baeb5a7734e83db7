package frozen

import (
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/strided"
)

// Variables returns the names of the values that depend on an input.
func (g *Graph) Variables() map[string]bool {
	variable := map[string]bool{}
	for _, in := range g.Inputs {
		variable[in.Name] = true
	}
	for _, n := range g.Nodes {
		variable[n.Output] = slices.ContainsFunc(n.Inputs, func(name string) bool { return variable[name] })
	}
	return variable
}

// Separable reports whether the samples of a batch are known not to affect each
// other: whether every output, and every variable that leads to one, holds its
// samples one after another along its first axis, each computed from that sample
// alone. An inconsistent graph is not separable.
func (g *Graph) Separable() bool {
	g = g.Cut(g.Outputs...)
	types, err := g.Probe()
	if err != nil {
		return false
	}
	stacked := func(name string) bool {
		a, b := types[0][name].Shape, types[1][name].Shape
		return len(a) > 0 && slices.Equal(a[1:], b[1:]) && int64(a[0])*int64(Probes[1]) == int64(b[0])*int64(Probes[0])
	}
	for _, in := range g.Inputs {
		if !stacked(in.Name) {
			return false
		}
	}
	variable := g.Variables()
	for _, n := range g.Nodes {
		if variable[n.Output] && (!stacked(n.Output) || !n.keepsSamplesApart(types[0], variable)) {
			return false
		}
	}
	return !slices.ContainsFunc(g.Outputs, func(name string) bool { return !variable[name] })
}

// keepsSamplesApart judges an operation whose result and variable inputs are known
// to grow with the batch along their first axes alone. That already rules out
// reducing, gathering along or moving the batch axis.
func (n Node) keepsSamplesApart(types map[string]graph.Type, variable map[string]bool) bool {
	notBatch := func(axis int) bool { return strided.Wrap(axis, len(types[n.Output].Shape)) != 0 }
	switch op := n.Op.(type) {
	case graph.Identity, graph.Reshape, graph.Permute, graph.Reduce, graph.Gather, graph.Binary:
		return true
	case graph.MatMul:
		return !variable[n.Inputs[1]] || len(types[n.Inputs[1]].Shape) > 2
	case graph.Softmax:
		return notBatch(op.Axis)
	case graph.Slice:
		return notBatch(op.Axis)
	case graph.Concat:
		return notBatch(op.Axis)
	case graph.Pad:
		return op.Before[0] == 0 && op.After[0] == 0
	case graph.Unary, graph.Clamp, graph.LeakyReLU, graph.HardSigmoid, graph.Affine, graph.Power,
		graph.Conv, graph.Linear, graph.Pool, graph.AdaptivePool, graph.BatchNorm, graph.LayerNorm, graph.LRN,
		graph.InstanceNorm, graph.UnitLength:
		return !slices.ContainsFunc(n.Inputs[1:], func(name string) bool { return variable[name] })
	}
	return false // which costs speed, but is never wrong
}
