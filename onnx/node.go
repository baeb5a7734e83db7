package onnx

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/parallel"
	"github.com/quern/quern/internal/strided"
	"github.com/quern/quern/onnx/internal/wire"
)

// A node is an ONNX node that is being lowered. Its methods are what readers are written in.
type node struct {
	*builder
	*wire.Node
	scope *scope
	in    []*value // nil for an absent optional input
	more  []*value // the results after the first
}

// fail reports that the file is wrong.
func (n *node) fail(format string, args ...any) { panic(abort{fmt.Errorf(format, args...)}) }

func (n *node) check(err error) {
	if err != nil {
		panic(abort{err})
	}
}

// refuse reports a valid use of the operator that Quern lacks.
func (n *node) refuse(format string, args ...any) {
	panic(abort{unsupported{n.Op + " " + fmt.Sprintf(format, args...)}})
}

// spend is builder.charge for a reader.
func (n *node) spend(count int) { n.check(n.charge(count)) }

// input returns input i, or nil if it is absent.
func (n *node) input(i int) *value {
	if i < len(n.in) {
		return n.in[i]
	}
	return nil
}

// known returns input i, which must be a constant or absent.
func (n *node) known(i int, what string) *value {
	v := n.input(i)
	if v != nil && !v.constant {
		n.refuse("with %s computed at run time", what)
	}
	return v
}

// ints returns the elements of input i, which are none if it is absent.
func (n *node) ints(i int, what string) []int {
	v := n.known(i, what)
	if v == nil {
		return nil
	}
	if !v.integer() {
		n.fail("%s must be integers", what)
	}
	n.spend(v.len())
	return toInts(v.ints)
}

// listOrInput returns a list that newer opsets moved from an attribute to the second input.
func (n *node) listOrInput(name string) []int {
	if _, ok := operators[n.Op].attribute(name, n.opset); !ok {
		return n.ints(1, name)
	}
	if n.input(1) != nil {
		n.fail("%s is an attribute in opset %d, not an input", name, n.opset)
	}
	return n.list(name)
}

// axis resolves an axis of a value of the given rank that may count from the end.
func (n *node) axis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		n.fail("there is no axis %d among %d", axis, rank)
	}
	return strided.Wrap(axis, rank)
}

func (n *node) axes(axes []int, rank int) (out []int) {
	if rank > graph.MaxRank {
		n.refuse("with over %d axes", graph.MaxRank)
	}
	for _, a := range axes {
		if a = n.axis(a, rank); slices.Contains(out, a) {
			n.fail("axis %d is named twice", a)
		}
		out = append(out, a)
	}
	return out
}

// tensors checks that values can be the inputs of an operation.
func (n *node) tensors(values ...*value) {
	for _, v := range values {
		if v.typ != wire.Float32 {
			n.refuse("on %v values", v.typ)
		}
		if v.len() == 0 {
			n.refuse("on an empty tensor")
		}
	}
}

// apply returns the result of op, leaving out absent inputs. If they are all constants, and
// op takes them row-major and in time proportional to their size, it is a constant too.
func (n *node) apply(op graph.Op, in ...*value) *value {
	in = slices.DeleteFunc(slices.Clone(in), func(v *value) bool { return v == nil })
	n.spend(stepCost * len(in))
	n.tensors(in...)
	step, err := graph.Bind(op, mapped(in, func(v *value) graph.Type { return graph.Type{Shape: v.shape} }))
	n.check(err)
	out := &value{typ: wire.Float32, shape: step.Out.Shape, op: op, in: in}
	switch op.(type) {
	case graph.Conv, graph.Pool, graph.LRN, graph.BatchNorm, graph.Linear, graph.MatMul:
	default:
		if !slices.ContainsFunc(in, func(v *value) bool { return !v.constant }) && !slices.Contains(step.In, graph.ChannelsLast) {
			return n.fold(out)
		}
	}
	if len(n.steps)/stepsPerNode > n.limits.Nodes {
		n.check(frozen.Exceeds("Nodes", n.limits.Nodes, "the graph has over %d operations", len(n.steps)))
	}
	n.steps = append(n.steps, out)
	return out
}

func (n *node) fold(v *value) *value {
	n.spend(v.len())
	operand := func(v *value) graph.Operand { return graph.NewOperand(graph.Type{Shape: v.shape}, v.floats) }
	for _, in := range v.in {
		n.spend(in.len())
	}
	out := floats(make([]float32, v.len()), v.shape...)
	r := parallel.Get()
	defer parallel.Put(r)
	v.op.Forward(r, mapped(v.in, operand), operand(out))
	return out
}

// move is apply for an operation that only moves elements, so that it serves integers too:
// it moves their positions, which float32 holds exactly, and then looks them up.
func (n *node) move(op graph.Op, in ...*value) *value {
	if !in[0].integer() {
		return n.apply(op, in...)
	}
	var all []int64
	positions := mapped(in, func(v *value) *value {
		n.sameType(in[0], v)
		p := n.positions(v, len(all))
		all = append(all, v.ints...)
		return p
	})
	return lookUp(in[0].typ, all, n.apply(op, positions...))
}

func (n *node) positions(v *value, first int) *value {
	if n.spend(v.len()); first+v.len() > 1<<24 {
		n.refuse("on so many integers")
	}
	return floats(mapped(span(first, first+v.len()), func(i int) float32 { return float32(i) }), v.shape...)
}

func lookUp(typ wire.Type, all []int64, positions *value) *value {
	return integers(typ, mapped(positions.floats, func(p float32) int64 { return all[int(p)] }), positions.shape...)
}

// filled returns a constant whose elements are all x.
func (n *node) filled(x float32, shape ...int) *value {
	n.check(graph.CheckShape(shape))
	n.spend(strided.Len(shape))
	return floats(slices.Repeat([]float32{x}, strided.Len(shape)), shape...)
}

// reshape gives x a shape, in which one size may be -1.
func (n *node) reshape(x *value, to ...int) *value {
	if len(to) > graph.MaxRank {
		n.refuse("with over %d axes", graph.MaxRank)
	}
	to, err := strided.Reshaped(x.shape, to)
	n.check(err)
	n.check(strided.Check(to, graph.MaxLen)) // an empty tensor could take any other sizes
	if _, ok := x.op.(graph.Reshape); ok {
		x = x.in[0]
	}
	switch {
	case slices.Equal(x.shape, to):
		return x
	case x.constant:
		return &value{typ: x.typ, shape: to, constant: true, floats: x.floats, ints: x.ints}
	}
	return n.apply(graph.Reshape{To: to}, x)
}

func (n *node) permute(x *value, axes ...int) *value {
	if slices.Equal(axes, span(0, x.rank())) {
		return x
	}
	return n.move(graph.Permute{Axes: axes}, x)
}

// pick takes count positions along an axis of x.
func (n *node) pick(x *value, axis, count int, position func(i int) int) *value {
	n.spend(count)
	indices := mapped(span(0, count), position)
	if count == x.shape[axis] && slices.Equal(indices, span(0, count)) {
		return x
	}
	if count == 0 {
		return n.empty(x, axis)
	}
	return n.move(graph.Gather{Axis: axis, Indices: indices}, x)
}

// empty returns none of x along an axis.
func (n *node) empty(x *value, axis int) *value {
	out := &value{typ: x.typ, shape: slices.Clone(x.shape), constant: true}
	out.shape[axis] = 0
	return out
}
