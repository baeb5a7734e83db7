package frozen

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/tensor"
)

// Generalize builds a graph at two batch sizes and returns one that serves any.
// The two may differ only in their inputs' batch axes and in one size of each
// reshape. Any other difference would be baked in, so it is an error.
func Generalize(build func(batch int) (*Graph, error)) (*Graph, error) {
	var graphs [2]*Graph
	var types [2]map[string]graph.Type
	for i, batch := range Probes {
		var err error
		if graphs[i], err = build(batch); err != nil {
			return nil, err
		}
		if types[i], err = graphs[i].Types(batch); err != nil {
			return nil, err
		}
	}
	if err := unify(graphs[0], graphs[1], types); err != nil {
		return nil, fmt.Errorf("the computation differs between batches of %d and %d: %w", Probes[0], Probes[1], err)
	}
	return graphs[0], nil
}

// unify changes a to serve as b too.
func unify(a, b *Graph, types [2]map[string]graph.Type) error {
	changed := map[string]bool{}
	for name, w := range a.Weights {
		changed[name] = !sameBits(w, b.Weights[name])
	}
	for i := range min(len(a.Nodes), len(b.Nodes)) {
		n, other := &a.Nodes[i], b.Nodes[i]
		name := fmt.Sprintf("%s (%q)", n.Op.Name(), n.Output)
		if n.Op.Name() != other.Op.Name() {
			return fmt.Errorf("%s becomes %s", name, other.Op.Name())
		}
		if n.Output != other.Output || !slices.Equal(n.Inputs, other.Inputs) {
			return fmt.Errorf("%s takes other inputs", name)
		}
		for _, in := range n.Inputs {
			if changed[in] {
				return fmt.Errorf("%s takes a constant that changes", name)
			}
		}
		if reflect.DeepEqual(n.Op, other.Op) {
			continue
		}
		from, to := types[0][n.Output].Shape, types[1][n.Output].Shape
		if _, ok := n.Op.(graph.Reshape); !ok || len(from) != len(to) {
			return fmt.Errorf("%s changes its attributes", name)
		}
		shape := merge(from, to)
		if slices.Contains(shape[slices.Index(shape, Batch)+1:], Batch) {
			return fmt.Errorf("%s gives %v and then %v", name, from, to)
		}
		n.Op = graph.Reshape{To: shape} // which infers a size of -1
	}
	if n := min(len(a.Nodes), len(b.Nodes)); len(a.Nodes) != len(b.Nodes) {
		return fmt.Errorf("only one has a further %s", slices.Concat(a.Nodes[n:], b.Nodes[n:])[0].Op.Name())
	}
	if !slices.Equal(a.Outputs, b.Outputs) || len(a.Inputs) != len(b.Inputs) || !maps.EqualFunc(a.Weights, b.Weights, sameBits) {
		return errors.New("it has other inputs or outputs")
	}
	for i, other := range b.Inputs {
		in := &a.Inputs[i]
		if from := in.Shape; len(from) == len(other.Shape) {
			in.Shape = merge(from, other.Shape)
			if slices.Equal(in.At(Probes[0]), from) && slices.Equal(in.At(Probes[1]), other.Shape) {
				continue
			}
		}
		return fmt.Errorf("input %q changes in more than its batch size", in.Name)
	}
	return nil
}

// merge returns a with Batch wherever b, of the same rank, differs.
func merge(a, b []int) []int {
	shape := slices.Clone(a)
	for i := range shape {
		if a[i] != b[i] {
			shape[i] = Batch
		}
	}
	return shape
}

func sameBits(a, b *tensor.Tensor) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	return slices.Equal(a.Shape(), b.Shape()) && slices.EqualFunc(a.Contiguous().Data(), b.Contiguous().Data(),
		func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) })
}
