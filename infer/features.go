package infer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/work/frozen"
)

// Layers lists the values that the model computes from its inputs, in order.
// [Model.Features] takes any of their names.
func (m *Model) Layers() []Port {
	return ports(slices.DeleteFunc(slices.Clone(m.usual.Nodes), func(v *graph.Value) bool { return !v.Variable }))
}

// Features returns the model that stops at the named layer and gives its value.
// The empty name means the input of the last linear layer: what a classifier's
// head sees. The result keeps m's preprocessing, and has limits like m's.
func (m *Model) Features(layer string) (*Model, error) {
	g := m.graph.Graph
	var last *graph.Value
	if layer == "" {
		g = g.Cut(g.Outputs[0])
		head := lastLinear(g)
		if head == nil {
			return nil, errors.New("the model has no linear layer to take features from: name a layer")
		}
		if bypassed(g, head) {
			return nil, fmt.Errorf("the model's last linear layer, %q, is one branch of several and not a head: name a layer to take features from", head.Name)
		}
		layer = head.In[0].Name
	}
	for _, v := range slices.Concat(g.Inputs, g.Nodes) {
		if v.Name == layer && v.Variable {
			last = v
		}
	}
	if last == nil {
		return nil, fmt.Errorf("the model has no layer named %q", layer)
	}
	cut := &frozen.Model{Graph: g.Cut(last), Description: m.graph.Description}
	cut.Classes, cut.Meaning = nil, string(Embedding)
	return m.limits.Compile(cut)
}

// lastLinear finds the last linear layer of g. A convolution whose result is a single pixel
// at the usual sizes is one too, if it comes last.
func lastLinear(g *graph.Graph) *graph.Value {
	last := true
	for _, v := range slices.Backward(g.Nodes) {
		if len(v.In) < 2 || !v.In[0].Variable || v.In[1].Variable {
			continue
		}
		switch v.Op.(type) {
		case graph.Linear, graph.MatMul:
			return v
		case graph.Conv:
			if last && g.UsualSizes().Size(v.Shape[2:].Len()).Is(1) {
				return v
			}
			last = false
		}
	}
	return nil
}

// bypassed reports whether g's output has a way to its inputs that avoids the node, as it
// has around a residual block, a gate, or one member of an ensemble.
func bypassed(g *graph.Graph, node *graph.Value) bool {
	reached := map[*graph.Value]bool{}
	for _, v := range slices.Concat(g.Inputs, g.Nodes) {
		reached[v] = v.Op == nil || v != node && slices.ContainsFunc(v.In, func(x *graph.Value) bool { return reached[x] })
	}
	return reached[g.Outputs[0]]
}
