package infer

import (
	"errors"
	"fmt"
	"slices"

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
		var ok bool
		if layer, ok = m.headInput(); !ok {
			return nil, errors.New("the model has no linear layer to take features from: name a layer")
		}
	} else if !m.graph.Variables()[layer] {
		return nil, fmt.Errorf("the model has no layer named %q", layer)
	}
	g := m.graph.Cut(layer)
	g.Classes = nil
	return newModel(g, m.limits)
}

// headInput finds what the last linear layer before the first output reads. A
// convolution whose result is a single pixel is one too, if it comes last.
func (m *Model) headInput() (name string, ok bool) {
	variable, last := m.graph.Variables(), true
	for _, n := range slices.Backward(m.graph.Cut(m.graph.Outputs[0]).Nodes) {
		if len(n.Inputs) < 2 || !variable[n.Inputs[0]] || variable[n.Inputs[1]] {
			continue
		}
		switch n.Op.(type) {
		case graph.Linear, graph.MatMul:
			return n.Inputs[0], true
		case graph.Conv:
			if last && slices.Equal(m.shapes[n.Output][2:], []int{1, 1}) {
				return n.Inputs[0], true
			}
			last = false
		}
	}
	return "", false
}
