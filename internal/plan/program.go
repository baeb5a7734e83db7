// Package plan runs frozen graphs fast.
//
// [Compile] rewrites a graph once: it folds constants and batch norm, fuses
// what a convolution can do while it loads or stores, and packs the weights. The
// resulting Program is scheduled for each batch size that it meets, which fixes
// every layout and gives each value a place in one block of memory. An
// [Executor] admits callers within limits on threads and memory, and runs the
// schedules, a large batch in slices.
package plan

import (
	"slices"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/parallel"
)

// A Program is a graph in the form that is run. It never changes.
type Program struct {
	inputs, outputs []*value
	nodes           []*value // in order
	ports           []frozen.Input
	weights         int  // floats
	separable       bool // so a batch can be run in slices
}

// A value is an input, a constant or the result of an operation.
type value struct {
	name string
	op   graph.Op // nil for an input or a constant
	in   []*value
	data []float32 // of a constant
	uses int       // by operations and as an output

	// Type is the type at the first of frozen.Probes, and other the shape at the second.
	graph.Type
	other []int
}

// Compile checks g and prepares it to run.
func Compile(g *frozen.Graph) (*Program, error) {
	types, err := g.Probe()
	if err != nil {
		return nil, err
	}
	p := &Program{ports: g.Inputs, separable: g.Separable()}
	values := map[string]*value{}
	define := func(name string) *value {
		values[name] = &value{name: name, Type: types[0][name], other: types[1][name].Shape}
		return values[name]
	}
	for name, w := range g.Weights {
		define(name).data = w.Contiguous().Data()
		p.weights += w.Len()
	}
	for _, in := range g.Inputs {
		p.inputs = append(p.inputs, define(in.Name))
	}
	for _, n := range g.Nodes {
		if _, ok := n.Op.(graph.Identity); ok {
			values[n.Output] = values[n.Inputs[0]]
			continue
		}
		v := define(n.Output)
		v.op = n.Op
		for _, name := range n.Inputs {
			v.in = append(v.in, values[name])
		}
		p.nodes = append(p.nodes, v)
	}
	for _, name := range g.Outputs {
		p.outputs = append(p.outputs, values[name])
	}

	r := parallel.Get()
	defer parallel.Put(r)
	rw := newRewriter(r, p.weights)
	p.each(rw.fold)
	p.each(rw.fuse)
	p.each((*value).activate)
	if p.separable {
		p.each(rw.selectChannels)
	}
	p.each((*value).prepare)
	p.pack(r)
	p.each((*value).join)
	p.prune()
	p.chooseInputLayouts()
	return p, nil
}

// each calls f on every node that the outputs depend on, in order.
func (p *Program) each(f func(*value)) {
	p.prune()
	for _, v := range p.nodes {
		f(v)
	}
}

// prune drops the nodes that nothing reads, and counts the uses of the rest.
func (p *Program) prune() {
	for _, v := range p.nodes {
		v.uses = 0
	}
	for _, v := range p.outputs {
		v.uses++
	}
	for _, v := range slices.Backward(p.nodes) {
		if v.uses > 0 {
			for _, x := range v.in {
				x.uses++
			}
		}
	}
	p.nodes = slices.DeleteFunc(p.nodes, func(v *value) bool { return v.uses == 0 || v.op == nil })
}

// chooseInputLayouts has each input copied in as its first reader wants it.
func (p *Program) chooseInputLayouts() {
	for _, v := range slices.Backward(p.nodes) {
		want := make([]graph.Layout, len(v.in))
		v.op.Layouts(v.inputTypes(), want)
		for i, x := range v.in {
			if x.op == nil && x.data == nil {
				x.Type = graph.NewType(x.Shape, want[i])
			}
		}
	}
}

func (v *value) inputTypes() []graph.Type {
	types := make([]graph.Type, len(v.in))
	for i, x := range v.in {
		types[i] = x.Type
	}
	return types
}

// regular reports whether v's axes after the first are the same at any batch size.
func (v *value) regular() bool { return len(v.Shape) > 0 && slices.Equal(v.Shape[1:], v.other[1:]) }

// like reports whether v and w have the same shape.
func (v *value) like(w *value) bool {
	return slices.Equal(v.Shape, w.Shape) && slices.Equal(v.other, w.other)
}
