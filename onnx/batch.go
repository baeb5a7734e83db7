package onnx

import (
	"slices"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
)

// freeBatch returns g, whose shapes are fixed, as a graph that takes any number of samples,
// or g itself unless it provably does the same to each sample on its own. Opening the first
// axis of the inputs and reshapes changes nothing at g's own batch size, so it is enough
// that the result is separable.
func freeBatch(g *frozen.Graph) *frozen.Graph {
	if len(g.Inputs) == 0 || len(g.Inputs[0].Shape) < 2 {
		return g
	}
	batch := g.Inputs[0].Shape[0]
	types, err := g.Types(batch)
	batched := func(name string) bool { return len(types[name].Shape) > 0 && types[name].Shape[0] == batch }
	if err != nil || slices.ContainsFunc(g.Outputs, func(name string) bool { return !batched(name) }) {
		return g
	}
	open := func(shape []int) []int { return slices.Concat([]int{frozen.Batch}, shape[1:]) }

	free := *g
	free.Inputs, free.Nodes = slices.Clone(g.Inputs), slices.Clone(g.Nodes)
	for i, in := range g.Inputs {
		if !batched(in.Name) {
			return g
		}
		free.Inputs[i].Shape = open(in.Shape)
	}
	variable := g.Variables()
	for i, n := range g.Nodes {
		if op, ok := n.Op.(graph.Reshape); ok && variable[n.Output] && len(op.To) > 0 {
			free.Nodes[i].Op = graph.Reshape{To: open(op.To)} // which infers a size of -1
		}
	}
	if !free.Separable() {
		return g
	}
	return &free
}
