package quantize

import (
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/strided"
)

type set = map[*graph.Value]bool

// A placement says which of a graph's values are rounded, given which of its layers are. A value
// is rounded only if an 8-bit kernel will read it, and stays in bytes from one such to the next.
type placement struct {
	*graph.Graph
	layers set // whose weights are rounded
	able   set // an 8-bit kernel could make it
	made   set // one does, so all its readers get it rounded
	reads  set // it takes its inputs rounded
	wanted set // something takes it rounded

	reader map[*graph.Value]*graph.Value // the last
}

func place(g *graph.Graph, layers []*graph.Value) *placement {
	p := &placement{g, set{}, set{}, set{}, set{}, set{}, map[*graph.Value]*graph.Value{}}
	for _, v := range layers {
		p.layers[v] = true
	}
	exact := set{} // outputs, and what a float32 layer reads
	for _, v := range g.Outputs {
		exact[v] = true
	}
	for _, v := range slices.Backward(g.Nodes) {
		if isLayer(v) && !p.layers[v] || exact[v] && graph.Moves(v.Op) {
			exact[v.In[0]] = true
		}
	}
	for _, v := range g.Nodes {
		p.able[v] = !exact[v] && p.hasKernel(v)
		for _, x := range v.In {
			p.reader[x] = v
		}
	}
	for _, v := range slices.Backward(g.Nodes) {
		p.made[v] = p.made[v] || p.able[v] && p.wanted[v]
		// A depthwise kernel cannot store floats, nor take an addend.
		if p.reads[v] = p.made[v] || p.layers[v] && !isDepthwise(v); p.reads[v] {
			inner := p.fusedInto(v)
			for _, x := range v.In {
				if x == inner {
					p.made[x] = true
				} else if x.Variable {
					p.wanted[x] = true
				}
			}
		}
	}
	return p
}

// fusedInto returns the input of v, if there is one, whose kernel does v's work as it stores.
func (p *placement) fusedInto(v *graph.Value) *graph.Value {
	for i, x := range v.In {
		_, isNorm := x.Op.(graph.BatchNorm)
		switch {
		case x.Uses > 1:
		case graph.ClampOf(v.Op).On && (isLayer(x) || isNorm || x.Op == graph.Add):
			return x
		case v.Op == graph.Add && p.layers[x] && !isDepthwise(x) && v.In[1-i].Variable && p.sameShape(x, v.In[1-i]):
			return x
		}
	}
	return nil
}

func (p *placement) sameShape(a, b *graph.Value) bool {
	usual := p.UsualSizes()
	return slices.Equal(usual.Shape(a.Shape), usual.Shape(b.Shape))
}

// hasKernel reports whether v could be made in bytes with no pass to round its inputs, unless it is a layer.
func (p *placement) hasKernel(v *graph.Value) bool {
	if isLayer(v) {
		return p.layers[v]
	} else if x := p.fusedInto(v); x != nil {
		return p.able[x]
	} else if !p.able[v.In[0]] || slices.ContainsFunc(v.In, func(x *graph.Value) bool { return x.Variable && !p.able[x] }) {
		return false
	}
	switch op := v.Op.(type) {
	case graph.BatchNorm:
		return !slices.ContainsFunc(v.In[1:], func(x *graph.Value) bool { return x.Weight == nil })
	case graph.Concat:
		return strided.Wrap(op.Axis, len(v.Shape)) == 1 && !slices.ContainsFunc(v.In, func(x *graph.Value) bool { return !x.Variable })
	case graph.Binary:
		a, b := v.In[0], v.In[1]
		return b.Variable && ((op == graph.Add || op == graph.Mul) && p.sameShape(a, b) || op == graph.Mul && (isGate(a, b) || isGate(b, a)))
	}
	return keepsLevels(v) || graph.AveragesEvenly(v) || activation(v) != nil
}

// candidates lists the values that p, or a placement of fewer layers, may round.
func (p *placement) candidates() []*graph.Value {
	some := set{}
	for _, v := range p.Nodes {
		some[v] = p.able[v]
		if isLayer(v) || v.Op == graph.Add && slices.ContainsFunc(v.In, isLayer) {
			for _, x := range v.In {
				some[x] = x.Variable
			}
		} else if x := p.fusedInto(v); x != nil {
			some[x] = false
		}
	}
	return slices.DeleteFunc(slices.Concat(p.Inputs, p.Nodes), func(v *graph.Value) bool { return !some[v] })
}

// isLayer reports whether v is a convolution or linear layer as plan.Folded leaves one.
func isLayer(v *graph.Value) bool {
	switch v.Op.(type) {
	case graph.Conv, graph.Linear:
		return v.Variable && len(v.In) == 3 && v.In[1].Weight != nil && v.In[2].Weight != nil
	}
	return false
}

func isDepthwise(layer *graph.Value) bool {
	conv, ok := layer.Op.(graph.Conv)
	return ok && conv.Groups > 1 && layer.In[1].Shape[1].Is(1) && layer.Shape[1].Is(conv.Groups)
}

// isGate reports whether gate has a number for each channel of each image in x.
func isGate(gate, x *graph.Value) bool {
	return len(x.Shape) == 4 && slices.Equal(gate.Shape, slices.Concat(x.Shape[:2], graph.ShapeOf(1, 1)))
}

func isFlatten(v *graph.Value) bool {
	_, ok := v.Op.(graph.Reshape)
	return ok && len(v.Shape) == 2 && len(v.In[0].Shape) > 0 && v.Shape[1] == v.In[0].Shape[1:].Len()
}

// keepsLevels reports whether v is a move that the planner does on bytes.
func keepsLevels(v *graph.Value) bool {
	switch op := v.Op.(type) {
	case graph.Pool:
		return op.Max
	case graph.Pad:
		return op.Value == 0 && len(v.Shape) == 4 && slices.Equal(v.Shape[:2], v.In[0].Shape[:2])
	case graph.Reshape:
		return isFlatten(v) || len(v.In[0].Shape) == 2 && isGate(v, v) && slices.Equal(v.Shape[:2], v.In[0].Shape)
	}
	return false
}

// activation returns v's function if it is gentle enough to take a rounded input.
func activation(v *graph.Value) kernel.Activation {
	switch v.Op {
	case graph.Sqrt, graph.Exp, graph.Log, graph.ReLU:
		return nil
	}
	f, _ := v.Op.(kernel.Activation)
	return f
}
