package infer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
)

// Layers lists the values that the model computes from its inputs, in order.
// [Model.Features] takes any of their names.
func (m *Model) Layers() []Port {
	var ports []Port
	variable := m.graph.Variables()
	for _, n := range m.graph.Nodes {
		if variable[n.Output] {
			ports = append(ports, m.port(n.Output))
		}
	}
	return ports
}

// Features returns the model that stops at the named layer and gives its value.
// The empty name means the input of the last linear layer: what a classifier's
// head sees. The result keeps m's preprocessing, and has limits like m's.
func (m *Model) Features(layer string) (*Model, error) {
	if layer == "" {
		g := m.graph.Cut(m.graph.Outputs[0])
		head, ok := m.lastLinear(g)
		if !ok {
			return nil, errors.New("the model has no linear layer to take features from: name a layer")
		}
		if bypassed(g, head) {
			return nil, fmt.Errorf("the model's last linear layer, %q, is one branch of several and not a head: name a layer to take features from", head.Output)
		}
		layer = head.Inputs[0]
	} else if !m.graph.Variables()[layer] {
		return nil, fmt.Errorf("the model has no layer named %q", layer)
	}
	g := m.graph.Cut(layer)
	g.Classes, g.Meaning = nil, string(Embedding)
	return newModel(g, m.limits)
}

// lastLinear finds the last linear layer of g, which is cut from m. A convolution whose
// result is a single pixel is one too, if it comes last.
func (m *Model) lastLinear(g *frozen.Graph) (_ frozen.Node, ok bool) {
	variable, last := g.Variables(), true
	for _, n := range slices.Backward(g.Nodes) {
		if len(n.Inputs) < 2 || !variable[n.Inputs[0]] || variable[n.Inputs[1]] {
			continue
		}
		switch n.Op.(type) {
		case graph.Linear, graph.MatMul:
			return n, true
		case graph.Conv:
			if last && slices.Equal(m.shapes[n.Output][2:], []int{1, 1}) {
				return n, true
			}
			last = false
		}
	}
	return frozen.Node{}, false
}

// bypassed reports whether g's output has a way to its inputs that avoids the node, as it
// has around a residual block, a gate, or one member of an ensemble.
func bypassed(g *frozen.Graph, node frozen.Node) bool {
	rest := *g
	rest.Nodes = slices.DeleteFunc(slices.Clone(g.Nodes), func(n frozen.Node) bool { return n.Output == node.Output })
	return rest.Variables()[g.Outputs[0]]
}
