package frozen

import (
	"slices"

	"github.com/quern/quern/internal/graph"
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
		in, varies := make([]graph.Type, len(n.Inputs)), make([]bool, len(n.Inputs))
		for i, name := range n.Inputs {
			in[i], varies[i] = types[0][name], variable[name]
		}
		if variable[n.Output] && (!stacked(n.Output) || !graph.Separable(n.Op, in, varies)) {
			return false
		}
	}
	return !slices.ContainsFunc(g.Outputs, func(name string) bool { return !variable[name] })
}
