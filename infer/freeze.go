package infer

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/meta"
	"github.com/quern/quern/internal/trace"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

var tape = trace.Autograd.(trace.Hooks[autograd.Value])

// Info says what a model takes and what its output means. It is the same type as data.Info,
// so a training set's Info serves.
//
//	Shape      []int              // of one sample; Preprocess implies it
//	Classes    []string           // the names of the output's scores
//	Preprocess *vision.Preprocess // how images were prepared for training; Predict needs it
//	Seen       *data.Seen         // the images that it was trained on; may be nil
type Info = meta.Info

// Freeze records what module computes in evaluation mode, with a copy of its
// weights. Its Forward may be any Go code that computes with package autograd.
//
// Freeze refuses a computation that its record would get wrong: one that reads
// a value that depends on the input, uses an operation of the program's own, or
// differs between the batch sizes 2 and 5 in more than the batch axis.
func Freeze(module layers.Module, info Info) (_ *Model, err error) {
	defer catch(&err)
	shape := info.Shape
	if p := info.Preprocess; shape == nil {
		if p == nil {
			return nil, errors.New("freezing needs the shape of a sample, or preprocessing")
		}
		if err := p.Validate(); err != nil {
			return nil, err
		}
		shape = []int{p.Channels, p.Height, p.Width}
	}
	forward := func(in []autograd.Value) []autograd.Value { return []autograd.Value{module.Forward(in[0], false)} }
	m, err := FreezeFunc(forward, layers.State(module), shape)
	if err != nil {
		return nil, err
	}
	if n := len(info.Classes); n > 0 && n != m.width() && (n != 2 || m.width() != 1) {
		return nil, fmt.Errorf("%d class names do not fit the model's output, which has shape %v: "+
			"give it an output for each class, or set Classes to nil if its outputs are not class scores", n, m.Outputs()[0].Shape)
	}
	return m.described(func(d *meta.Description) {
		d.Preprocess, d.Classes, d.Seen = clonePreprocess(info.Preprocess), slices.Clone(info.Classes), info.Seen
	})
}

// FreezeFunc is [Freeze] for a computation with any number of inputs and
// outputs. shapes has the shape of one sample of each input. state names the
// weights, as [layers.State] does; it may be nil or leave some out.
func FreezeFunc(forward func(inputs []autograd.Value) []autograd.Value, state map[string]*tensor.Tensor, shapes ...[]int) (_ *Model, err error) {
	defer catch(&err)
	if len(shapes) == 0 {
		return nil, errors.New("freezing needs the shape of at least one input")
	}
	g, err := frozen.Generalize(func(batch int) (*frozen.Graph, error) {
		inputs := make([]*tensor.Tensor, len(shapes))
		for i, sample := range shapes {
			shape := slices.Concat([]int{batch}, sample)
			if err := graph.CheckShape(shape); err != nil {
				return nil, err
			}
			inputs[i] = tensor.New(shape...)
		}
		tr, err := tape.Record(forward, inputs...)
		if err != nil {
			return nil, err
		}
		return graphOf(tr, state), nil
	})
	if err != nil {
		return nil, err
	}
	for name, w := range g.Weights {
		g.Weights[name] = w.Clone()
	}
	return newModel(g, Limits{})
}

// catch turns the panic of a module that was given the wrong shape into an error.
func catch(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("%v", p)
	}
}

// graphOf names the values of a trace, and drops those that no output needs.
func graphOf(tr *trace.Trace, state map[string]*tensor.Tensor) *frozen.Graph {
	names, outputs := nameValues(tr, state)
	g := &frozen.Graph{Weights: map[string]*tensor.Tensor{}}
	for _, i := range tr.Inputs {
		g.Inputs = append(g.Inputs, frozen.Input{Name: names[i], Shape: tr.Nodes[i].Shape})
	}
	for i, n := range tr.Nodes {
		if n.Op != nil {
			node := frozen.Node{Op: n.Op, Output: names[i]}
			for _, k := range n.In {
				node.Inputs = append(node.Inputs, names[k])
			}
			g.Nodes = append(g.Nodes, node)
		} else if !n.Variable {
			g.Weights[names[i]] = n.Tensor
		}
	}
	for k, i := range tr.Outputs {
		g.Nodes = append(g.Nodes, frozen.Node{Op: graph.Identity{}, Inputs: []string{names[i]}, Output: outputs[k]})
	}
	return g.Cut(outputs...)
}

// Forward puts the model's computation on x's tape, which makes a model with one
// input a [layers.Module] that gives its first output. So models can be frozen
// again as parts of a larger one, or come before layers that are being trained.
// Their own weights stay as they are. Like any layer, it panics on a wrong shape.
func (m *Model) Forward(x autograd.Value, _ bool) autograd.Value {
	g := m.graph.Cut(m.graph.Outputs[0])
	if len(g.Inputs) != 1 {
		panic(fmt.Sprintf("infer: Forward: the model has %d inputs", len(g.Inputs)))
	}
	in, shape := g.Inputs[0], x.Shape()
	if axis := slices.Index(in.Shape, Batch); len(shape) != len(in.Shape) || !slices.Equal(shape, in.At(shape[max(axis, 0)])) {
		panic(fmt.Sprintf("infer: Forward: the input has shape %v, and the model takes %v", shape, in.Shape))
	}
	values := map[string]autograd.Value{in.Name: x}
	for _, name := range slices.Sorted(maps.Keys(g.Weights)) {
		values[name] = x.Tape().Input(g.Weights[name]).Named(name)
	}
	for _, n := range g.Nodes {
		inputs := make([]autograd.Value, len(n.Inputs))
		for i, name := range n.Inputs {
			inputs[i] = values[name]
		}
		if _, ok := n.Op.(graph.Identity); ok {
			values[n.Output] = inputs[0]
		} else {
			values[n.Output] = tape.Apply(n.Op, inputs...).Named(n.Output)
		}
	}
	return values[g.Outputs[0]]
}
