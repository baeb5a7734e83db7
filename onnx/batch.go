package onnx

import (
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
)

// freeBatch returns g, whose batch is fixed, as a graph that takes any number of samples,
// or g itself unless it provably does the same to each sample on its own. Opening the first
// axis of the inputs and reshapes changes nothing at g's own batch size, so it is enough
// that the result is separable.
func freeBatch(g *graph.Graph) *graph.Graph {
	if len(g.Inputs) == 0 || len(g.Inputs[0].Shape) < 2 || !g.Inputs[0].Shape[0].Known() {
		return g
	}
	if slices.ContainsFunc(slices.Concat(g.Inputs, g.Outputs), func(v *graph.Value) bool { return len(v.Shape) == 0 || v.Shape[0] != g.Inputs[0].Shape[0] }) {
		return g
	}
	shapes := mapped(g.Inputs, func(v *graph.Value) graph.Shape { return v.Shape.With(0, graph.Batch) })
	open, err := g.Rebuild(shapes, func(v *graph.Value, _ []*graph.Value) (graph.Op, error) {
		if _, ok := v.Op.(graph.Reshape); ok && v.Variable && len(v.Shape) > 0 {
			return graph.Reshape{To: v.Shape.With(0, free)}, nil
		}
		return v.Op, nil
	})
	if err != nil || !open.Separable() {
		return g
	}
	return open
}
