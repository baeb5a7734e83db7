// Package frozen is a trained model as plain data: a graph of operations over
// named values, its weights, and the .quern file that holds both. Nothing here
// is folded, fused or packed; package plan does that when a model is loaded.
package frozen

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/meta"
	"github.com/quern/quern/tensor"
)

// Batch stands in an input's shape for the size that each call chooses.
const Batch = -1

// Probes are the batch sizes at which a graph is examined. Neither is 1, which
// would broadcast, and their halves differ, however they are rounded.
var Probes = [2]int{2, 5}

// A Graph computes its outputs from its inputs and weights. Inputs, weights and
// the results of nodes share one set of names. Once a model has been made from
// a Graph, nothing in it may change.
type Graph struct {
	Inputs  []Input                   `json:"inputs"`
	Nodes   []Node                    `json:"nodes"` // each after those it reads
	Outputs []string                  `json:"outputs"`
	Weights map[string]*tensor.Tensor `json:"-"`

	meta.Description
}

// An Input is a value that the caller supplies.
type Input struct {
	Name  string `json:"name"`
	Shape []int  `json:"shape"` // may contain Batch
}

// A Node applies an operation to named values and names the result.
type Node struct {
	Op     graph.Op
	Inputs []string
	Output string
}

// These connect package onnx to package infer, which sets them, without putting
// Graph in either's API. A model is an *infer.Model.
var (
	NewModel func(*Graph) (model any, err error)
	GraphOf  func(model any) *Graph
)

// At returns the input's shape at a batch size.
func (in Input) At(batch int) []int {
	shape := slices.Clone(in.Shape)
	for i, d := range shape {
		if d == Batch {
			shape[i] = batch
		}
	}
	return shape
}

// Types checks the whole graph at a batch size, and returns the type of every
// value, given row-major inputs and weights.
func (g *Graph) Types(batch int) (map[string]graph.Type, error) {
	types := make(map[string]graph.Type, len(g.Inputs)+len(g.Weights)+len(g.Nodes))
	define := func(name string, t graph.Type) error {
		if name == "" || !utf8.ValidString(name) {
			return fmt.Errorf("%q cannot name a value", name)
		}
		if _, taken := types[name]; taken {
			return fmt.Errorf("two values are named %q", name)
		}
		if err := graph.CheckShape(t.Shape); err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
		types[name] = t
		return nil
	}
	for name, w := range g.Weights {
		if err := define(name, graph.Type{Shape: w.Shape()}); err != nil {
			return nil, err
		}
	}
	for _, in := range g.Inputs {
		if err := define(in.Name, graph.Type{Shape: in.At(batch)}); err != nil {
			return nil, err
		}
	}
	for _, n := range g.Nodes {
		t, err := n.result(types)
		if err != nil {
			return nil, fmt.Errorf("node %.200q: %.500w", n.Output, err)
		}
		if err := define(n.Output, t); err != nil {
			return nil, err
		}
	}
	if len(g.Outputs) == 0 {
		return nil, errors.New("the graph has no outputs")
	}
	for _, name := range g.Outputs {
		if _, ok := types[name]; !ok {
			return nil, fmt.Errorf("nothing computes the output %q", name)
		}
	}
	return types, nil
}

func (n Node) result(types map[string]graph.Type) (graph.Type, error) {
	in := make([]graph.Type, len(n.Inputs))
	for i, name := range n.Inputs {
		var ok bool
		if in[i], ok = types[name]; !ok {
			return graph.Type{}, fmt.Errorf("nothing before it computes %q", name)
		}
	}
	step, err := graph.Bind(n.Op, in)
	return step.Out, err
}

// Probe returns [Graph.Types] at each of the Probes.
func (g *Graph) Probe() (types [2]map[string]graph.Type, err error) {
	for i := 0; i < len(Probes) && err == nil; i++ {
		types[i], err = g.Types(Probes[i])
	}
	return types, err
}

// Shapes returns the shape of every value, with Batch for each size that
// depends on the batch.
func (g *Graph) Shapes() (map[string][]int, error) {
	types, err := g.Probe()
	if err != nil {
		return nil, err
	}
	shapes := make(map[string][]int, len(types[0]))
	for name, t := range types[0] {
		shapes[name] = merge(t.Shape, types[1][name].Shape)
	}
	return shapes, nil
}

// Cut returns the part of g that computes the given values, sharing its weights.
// It keeps every input.
func (g *Graph) Cut(outputs ...string) *Graph {
	cut := *g
	cut.Outputs, cut.Nodes, cut.Weights = outputs, nil, map[string]*tensor.Tensor{}
	needed := map[string]bool{}
	for _, name := range outputs {
		needed[name] = true
	}
	for _, n := range slices.Backward(g.Nodes) {
		if needed[n.Output] {
			cut.Nodes = append(cut.Nodes, n)
			for _, name := range n.Inputs {
				needed[name] = true
			}
		}
	}
	slices.Reverse(cut.Nodes)
	for name, w := range g.Weights {
		if needed[name] {
			cut.Weights[name] = w
		}
	}
	return &cut
}
