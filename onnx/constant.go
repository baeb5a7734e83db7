package onnx

import (
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/onnx/internal/wire"
)

// The operators in this file make constants, and change their types.

func (n *node) stored(t *wire.Tensor) *value {
	v, err := n.constant(t)
	n.check(err)
	return v
}

func readConstant(n *node) *value {
	if len(n.Attributes) == 1 {
		switch v := n.Attributes[0].Value.(type) {
		case *wire.Tensor:
			return n.stored(v)
		case float32:
			return floats([]float32{v})
		case []float32:
			return floats(v, len(v))
		case int64:
			return integers(wire.Int64, graph.Shape{graph.Fixed(v)})
		case []int64:
			return integers(wire.Int64, mapped(v, graph.Fixed), len(v))
		}
	}
	n.fail("it needs exactly one value")
	return nil
}

func readConstantOfShape(n *node) *value {
	shape, fill := n.sizes(0, "a shape"), floats([]float32{0})
	if t := setting[*wire.Tensor](n, "value"); t != nil {
		if fill = n.stored(t); fill.refusal != "" {
			return fill
		}
	}
	fill = n.reshape(n.widened(fill))
	if slices.Contains(shape, zero) {
		return n.reshape(constant(fill.typ, graph.Shape{zero}, nil, nil), shape...)
	}
	return n.expand(fill, shape)
}

func readShape(n *node) *value {
	shape := n.in[0].Shape
	limit := func(i int) int { return min(max(strided.Wrap(i, len(shape)), 0), len(shape)) }
	start, end := limit(n.int("start")), len(shape)
	if n.given("end") != nil {
		end = limit(n.int("end"))
	}
	shape = shape[start:max(start, end)]
	return integers(wire.Int64, shape, len(shape))
}

func readSize(n *node) *value { return integers(wire.Int64, graph.Shape{n.in[0].Shape.Len()}) }

func readCast(n *node) *value { return n.cast(n.in[0], wire.Type(n.int("to"))) }

func readCastLike(n *node) *value { return n.cast(n.in[0], n.in[1].typ) }

func (n *node) cast(x *value, to wire.Type) *value {
	wide := to == wire.Float32 || to == wire.Int64 || to == wire.Int32
	switch {
	case x.typ == to:
		return x
	case x.typ == 0 || to.Size() == 0 || to == wire.Float64 || !wide && (!x.constant || to != wire.Bool && !x.ints.Known()):
		n.refuse("to %v", to)
	case !x.constant && x.typ == wire.Float32:
		return n.checked(x, to, true)
	case !x.constant:
		return x.as(to)
	}
	if n.spend(x.len()); to == wire.Float32 {
		return constant(to, x.Shape, mapped(x.ints, func(s graph.Size) float32 { return float32(s.Int64()) }), x.ints)
	}
	return constant(to, x.Shape, nil, mapped(span(0, x.len()), func(i int) graph.Size {
		s, _ := x.whole(i)
		if to == wire.Bool && s.Known() && !x.integer() {
			s = graph.Fixed(truth(x.floats[i] != 0))
		}
		return wrap(s, to)
	}))
}
