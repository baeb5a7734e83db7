package onnx

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/onnx/internal/wire"
	"github.com/quern/quern/tensor"
)

// convert turns a file's graph into Quern's.
func convert(file *wire.Model, s *store, shapes [][]int) (*frozen.Graph, error) {
	var refused unsupported
	refused.survey(&file.Graph, int(file.Opset))
	inputs, err := readInputs(file, shapes, &refused)
	if err != nil {
		return nil, refused.or(err)
	}
	lower := func(batch int) (*frozen.Graph, error) {
		b := &builder{store: s, opset: int(file.Opset), refused: refused}
		net, err := b.network(&file.Graph, inputs, batch)
		if err := b.refused.or(err); err != nil {
			return nil, err
		}
		return net.graph(), nil
	}
	if slices.ContainsFunc(inputs, func(in frozen.Input) bool { return slices.Contains(in.Shape, frozen.Batch) }) {
		return frozen.Generalize(lower)
	}
	g, err := lower(0)
	if err != nil {
		return nil, err
	}
	return freeBatch(g), nil
}

// readInputs returns the inputs that a caller must supply, with frozen.Batch for an open first axis.
// Those that it refuses have a nil Shape.
func readInputs(file *wire.Model, shapes [][]int, refused *unsupported) (inputs []frozen.Input, err error) {
	hasDefault := map[string]bool{}
	for _, t := range file.Initializers {
		hasDefault[t.Name] = true
	}
	for _, p := range file.Inputs {
		if hasDefault[p.Name] {
			continue
		}
		if p.Type != wire.Float32 {
			refused.add(fmt.Sprintf("%v input %q", p.Type, p.Name))
			inputs = append(inputs, frozen.Input{Name: p.Name})
			continue
		}
		if len(p.Shape) > graph.MaxRank {
			return nil, fmt.Errorf("input %.200q has %d axes, and the most is %d", p.Name, len(p.Shape), graph.MaxRank)
		}
		shape := mapped(p.Shape, func(d wire.Dim) int { return toInt(d.Size) })
		if !p.Shaped || len(shape) > 1 && slices.Contains(shape[1:], -1) {
			var sample []int
			if len(inputs) < len(shapes) {
				sample = shapes[len(inputs)]
			}
			if shape, err = closeShape(p, sample); err != nil {
				return nil, err
			}
		}
		if len(shape) > 0 && shape[0] == -1 {
			shape[0] = frozen.Batch
		}
		inputs = append(inputs, frozen.Input{Name: p.Name, Shape: shape})
	}
	return inputs, nil
}

// closeShape takes the sizes that p leaves open from the shape of one sample.
func closeShape(p wire.Port, sample []int) ([]int, error) {
	declared := strings.ReplaceAll(fmt.Sprint(mapped(p.Shape, func(d wire.Dim) int64 { return d.Size })), "-1", "?")
	if !p.Shaped {
		declared = "?"
	}
	if sample == nil {
		return nil, fmt.Errorf("input %q has shape %s: %w, so give the shape of one sample", p.Name, declared, ErrOpenShape)
	}
	shape := append([]int{-1}, sample...)
	fits := graph.CheckShape(sample) == nil && (!p.Shaped || len(p.Shape) == len(shape))
	for i, d := range p.Shape {
		if i == 0 {
			shape[0] = toInt(d.Size)
		}
		fits = fits && (d.Size == -1 || toInt(d.Size) == shape[i])
	}
	if !fits {
		return nil, fmt.Errorf("input %q has shape %s, which samples of shape %v do not fit", p.Name, declared, sample)
	}
	return shape, nil
}

// A network is a file's graph at one batch size.
type network struct {
	inputs, outputs []*value
	steps           []*value // the results that the outputs need, in order
}

func (b *builder) network(g *wire.Graph, inputs []frozen.Input, batch int) (*network, error) {
	net, top := new(network), &scope{values: map[string]*value{}}
	for _, in := range inputs {
		v := &value{name: in.Name, typ: wire.Float32, shape: slices.Clone(in.Shape)}
		if v.rank() > 0 && v.shape[0] == frozen.Batch {
			v.shape[0] = batch
		}
		if err := graph.CheckShape(v.shape); err != nil {
			return nil, fmt.Errorf("input %q: %w", in.Name, err)
		}
		net.inputs = append(net.inputs, v)
		if in.Shape == nil {
			v = failed
		}
		if err := b.define(top, in.Name, v); err != nil {
			return nil, err
		}
	}
	results, err := b.run(g, top)
	if err != nil {
		return nil, err
	}
	for i, v := range results {
		name := g.Outputs[i].Name
		switch typ := g.Outputs[i].Type; {
		case v == failed:
		case v.typ != wire.Float32:
			b.refused.add(fmt.Sprintf("%v output %q", v.typ, name))
		case typ != wire.Float32 && typ != 0:
			b.refused.add(fmt.Sprintf("%v output %q", typ, name))
		case v.len() == 0:
			b.refused.add(fmt.Sprintf("empty output %q", name))
		case v.name != name || v.constant:
			v = &value{name: name, typ: v.typ, shape: v.shape, op: graph.Identity{}, in: []*value{v}}
			b.steps = append(b.steps, v)
		}
		net.outputs = append(net.outputs, v)
	}

	needed := map[*value]bool{}
	for _, v := range net.outputs {
		needed[v] = true
	}
	for _, v := range slices.Backward(b.steps) {
		for _, in := range v.in {
			// Many constants can be views of one, and each becomes a weight of its own.
			if in.constant && needed[v] && !needed[in] {
				if err := b.charge(in.len()); err != nil {
					return nil, err
				}
			}
			needed[in] = needed[in] || needed[v]
		}
	}
	net.steps = slices.DeleteFunc(b.steps, func(v *value) bool { return !needed[v] })
	return net, nil
}

// graph returns net with the file's names wherever they are unique.
func (net *network) graph() *frozen.Graph {
	g := &frozen.Graph{Weights: map[string]*tensor.Tensor{}}
	names, taken := map[*value]string{}, namespace{}
	name := func(v *value, otherwise string) string {
		if names[v] == "" {
			if v.name != "" {
				otherwise = v.name
			}
			names[v] = taken.unique(otherwise)
			if v.constant && v.weight == nil {
				v.weight = tensor.From(v.floats, v.shape...)
			}
			if v.constant {
				g.Weights[names[v]] = v.weight
			}
		}
		return names[v]
	}
	for _, v := range net.inputs {
		g.Inputs = append(g.Inputs, frozen.Input{Name: name(v, "input"), Shape: slices.Clone(v.shape)})
	}
	for _, v := range net.outputs {
		g.Outputs = append(g.Outputs, name(v, "output"))
	}
	for _, v := range net.steps {
		inputs := mapped(v.in, func(in *value) string { return name(in, "constant") })
		g.Nodes = append(g.Nodes, frozen.Node{Op: v.op, Inputs: inputs, Output: name(v, v.op.Name())})
	}
	return g
}

// A namespace counts the requests for each name.
type namespace map[string]int

// unique returns name the first time, and after that name with a number.
func (ns namespace) unique(name string) string {
	for {
		ns[name]++
		if ns[name] == 1 {
			return name
		}
		if numbered := fmt.Sprintf("%s_%d", name, ns[name]); ns[numbered] == 0 {
			ns[numbered]++
			return numbered
		}
	}
}

// unsupported lists the things that a valid file uses and Quern lacks.
type unsupported []string

func (u *unsupported) add(what string) {
	const most = 200 // more than ONNX has operators that Quern lacks
	if len(*u) < most && !slices.Contains(*u, what) {
		*u = append(*u, what)
	}
}

// or returns u as an error, or err if u is empty.
func (u unsupported) or(err error) error {
	if len(u) > 0 {
		return u
	}
	return err
}

func (u unsupported) Error() string { return "unsupported: " + strings.Join(u, "; ") }

func (unsupported) Unwrap() error { return errors.ErrUnsupported }
