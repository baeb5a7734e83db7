package onnx

import (
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/onnx/internal/wire"
)

// PyTorch's squeeze drops an open axis too, in the calls where its size is 1. The graph keeps
// such a first axis for as long as that changes no number, and drops it from the outputs.
// Where it might change one, and for any other axis, those calls are errors.

func without(s graph.Shape, axis int) graph.Shape { return slices.Concat(s[:axis], s[axis+1:]) }

func readSqueeze(n *node) *value {
	x := n.in[0]
	axes := n.axes(n.listOrInput("axes"), x.rank())
	var to graph.Shape
	for i, size := range x.Shape {
		switch named := slices.Contains(axes, i); {
		case named && size.Differs(one):
			n.fail("axis %d of shape %v is not of size 1", i, x.Shape)
		case !named && (len(axes) > 0 || size != one):
			to = append(to, size)
		}
	}
	y := n.reshape(x, to...)
	for i, size := range slices.Backward(to) {
		if len(axes) == 0 && !size.Differs(one) {
			y = n.squeezed(y, i)
		}
	}
	return y
}

// squeezed returns x without an open axis, in the calls where its size is 1.
func (n *node) squeezed(x *value, axis int) *value {
	if axis > 0 {
		return n.move(graph.Squeeze{Axis: axis}, x)
	}
	y := *x
	y.loose = true
	return &y
}

// firm returns v as the calls see it, even if its first axis goes.
func (n *node) firm(v *value) *value {
	if v == nil || !v.loose {
		return v
	}
	return n.move(graph.Squeeze{}, v)
}

// readLoose is read for a node that has a loose input. It also reads the node as it is
// with that axis gone, to see what difference that makes.
func (n *node) readLoose() ([]*value, error) {
	single, gone := *n, graph.Binding{}
	single.in = slices.Clone(n.in)
	for i, v := range n.in {
		if v != nil && v.loose {
			gone[v.Shape[0]], single.in[i] = one, &value{Value: graph.NewInput("", v.Shape[1:]), typ: v.typ}
		}
	}
	row := operators[n.Op]
	kept, err := n.read(row.read)
	if err != nil {
		return nil, err
	}
	y := *kept[0]
	if y.loose = false; n.Op != "Loop" {
		dropped, err := single.read(row.read)
		if err != nil {
			kept[0] = &y
			return kept, nil //nolint:nilerr // the file means nothing at size 1, so it is read as for the others
		}
		with, shape := gone.Shape(y.Shape), gone.Shape(dropped[0].Shape)
		y.loose = y.rank() > 0 && gone[y.Shape[0]] == one && !y.Shape[0].Known() && slices.Equal(with[1:], shape)
		if len(kept) == 1 && !y.constant && !n.countsAxes() && (y.loose || slices.Equal(with, shape)) {
			return []*value{&y}, nil
		}
	}
	return n.read(func(n *node) *value {
		n.in = mapped(n.in, n.firm)
		return row.read(n)
	})
}

// countsAxes reports whether n may count axes from the first.
func (n *node) countsAxes() bool {
	row := operators[n.Op]
	if a, ok := row.attribute("axis", n.opset); ok {
		axis, given := n.given("axis").(int64)
		return given && axis >= 0 || !given && a.fallback != int64(-1)
	}
	if _, ok := row.attribute("axes", oldestOpset); ok {
		axes := n.list("axes")
		if v := n.input(1); v != nil {
			axes = v.ints.Ints()
		}
		return len(axes) > 0 && slices.Max(axes) >= 0
	}
	return slices.Contains([]string{"Slice", "Pad", "Resize"}, n.Op)
}

// readSqueezeIf reads the If that PyTorch writes for the squeeze of one open axis.
func readSqueezeIf(n *node, condition graph.Size) *value {
	source := func(v *value) *graph.Value {
		if _, ok := v.Op.(graph.Reshape); ok {
			return v.In[0]
		}
		return v.Value
	}
	if yes, no := n.call("then_branch"), n.call("else_branch"); len(yes) == 1 && len(no) == 1 && source(yes[0]) == source(no[0]) {
		for axis, size := range no[0].Shape {
			if size.Equal(one) == condition && slices.Equal(yes[0].Shape, without(no[0].Shape, axis)) {
				return n.squeezed(no[0], axis)
			}
		}
	}
	n.refuse("with a condition that depends on an open size")
	return nil
}

func writeSqueeze(w *writer, op graph.Squeeze) {
	x := w.shapes[0]
	size := x[(op.Axis+len(x))%len(x)]
	switch {
	case size == one:
		w.emit(w.row, w.in[0], w.ints(op.Axis))
	case size.Known() || !slices.Contains(w.outputs, w.node):
		w.emit("Identity", w.in[0])
	default:
		branch := func(op string, in ...string) *wire.Graph {
			name := w.emit(op, in...)
			g := &wire.Graph{Nodes: []wire.Node{*w.last()}, Outputs: []wire.Port{{Name: name, Type: w.typeOf(w.node)}}}
			w.file.Nodes = w.file.Nodes[:len(w.file.Nodes)-1]
			return g
		}
		yes, no := branch(w.row, w.in[0], w.ints(op.Axis)), branch("Identity", w.in[0])
		w.emit("If", w.emit("Equal", w.sizes(size), w.ints(1)))
		w.set("then_branch", yes)
		w.set("else_branch", no)
	}
}
