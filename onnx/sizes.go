package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/onnx/internal/wire"
)

// Shape arithmetic is done at import, on numbers and open sizes alike.

// constants returns in, which must be constants, broadcast to one shape.
func (n *node) constants(in ...*value) []*value {
	var shape graph.Shape
	for _, v := range in {
		if !v.constant {
			n.refuse("on values computed at run time")
		}
		var err error
		shape, err = shape.Broadcast(v.Shape)
		n.check(err)
	}
	return mapped(in, func(v *value) *value {
		v = n.expand(v, shape)
		if n.spend(v.len()); !v.ints.Known() {
			n.spend(toInt(openCost * int64(v.len())))
		}
		return v
	})
}

func (n *node) sameType(a, b *value) {
	if a.typ != b.typ {
		n.fail("inputs are both %v and %v", a.typ, b.typ)
	}
}

// zip combines two integer constants element by element.
func (n *node) zip(a, b *value, f func(a, b graph.Size) graph.Size) *value {
	in := n.constants(a, b)
	if n.sameType(a, b); !a.integer() {
		n.refuse("on float32 values")
	}
	return constant(a.typ, in[0].Shape, nil, mapped(span(0, in[0].len()), func(i int) graph.Size {
		return wrap(f(in[0].ints[i], in[1].ints[i]), a.typ)
	}))
}

// onSizes has the arithmetic that is the same on integers and on whole floats.
var onSizes = map[graph.Binary]func(a, b graph.Size) graph.Size{
	graph.Add: graph.Size.Add, graph.Sub: graph.Size.Sub, graph.Mul: graph.Size.Mul, graph.Maximum: graph.Size.Max, graph.Minimum: graph.Size.Min,
}

func (n *node) integerBinary(op graph.Binary, a, b *value) *value {
	switch n.sameType(a, b); {
	case op == graph.Div:
		return n.zip(a, b, n.quotient)
	case a.constant && b.constant:
		return n.zip(a, b, onSizes[op])
	case a.typ != wire.Int64 && a.typ != wire.Int32:
		n.tensors(a) // which refuses it, since it would have to wrap around
	}
	// A result that a float cannot hold is rounded to one that fails the check.
	return n.checked(n.record(op, n.carried(a), n.carried(b)), a.typ, false)
}

// quotient rounds towards zero.
func (n *node) quotient(a, b graph.Size) graph.Size {
	switch {
	case b == zero:
		n.fail("it divides by zero")
	case a.Known() && b.Known():
		return graph.Fixed(a.Int64() / b.Int64())
	case b.Below(zero):
		a, b = zero.Sub(a), zero.Sub(b)
	case !free.Below(b):
		n.refuse("by an open size that may be negative")
	}
	return a.Max(zero).Div(b).Sub(zero.Sub(a).Max(zero).Div(b))
}

// openBinary is op on float constants with open sizes among them, or nil unless the open
// elements of the result are whole.
func (n *node) openBinary(op graph.Binary, a, b *value) *value {
	if !a.constant || !b.constant {
		return nil
	}
	in := n.constants(a, b)
	numbers := func(v *value) *value { return floats(v.floats, len(v.floats)) }
	y, sizes := n.apply(op, numbers(in[0]), numbers(in[1])), make(graph.Shape, in[0].len())
	for i := range sizes {
		s, sWhole := in[0].whole(i)
		t, tWhole := in[1].whole(i)
		switch {
		case s.Known() && t.Known():
			continue
		case sWhole && tWhole && onSizes[op] != nil:
			sizes[i] = onSizes[op](s, t)
		case sWhole && tWhole && op == graph.Div && s.Div(t).Mul(t) == s:
			sizes[i] = s.Div(t)
		default:
			return nil
		}
		y.floats[i] = float32(sizes[i].Int64())
	}
	return constant(wire.Float32, in[0].Shape, y.floats, sizes)
}

func readMod(n *node) *value {
	return n.zip(n.in[0], n.in[1], func(a, b graph.Size) graph.Size {
		if q := n.quotient(a, b); n.flag("fmod") {
			return a.Sub(b.Mul(q))
		}
		return a.Sub(b.Mul(a.Div(b)))
	})
}

// unary reads an operator that is op on floats, and f on integers.
func unary(op graph.Op, f func(a graph.Size) graph.Size) reader {
	return func(n *node) *value {
		if x := n.in[0]; x.integer() || op == nil {
			return n.zip(x, x, func(a, _ graph.Size) graph.Size { return f(a) })
		}
		return n.apply(op, n.in[0])
	}
}

// logic reads an operator on two truth values.
func logic(f func(a, b graph.Size) graph.Size) reader {
	return func(n *node) *value { return n.zip(n.cast(n.in[0], wire.Bool), n.cast(n.in[1], wire.Bool), f) }
}

// compare reads an operator that is true where cmp.Compare gives one of orders.
func compare(orders ...int) reader {
	return func(n *node) *value {
		in := n.constants(n.in...)
		a, b := in[0], in[1]
		n.sameType(a, b)
		return constant(wire.Bool, a.Shape, nil, mapped(span(0, a.len()), func(i int) (holds graph.Size) {
			s, sWhole := a.whole(i)
			t, tWhole := b.whole(i)
			switch {
			case sWhole && tWhole:
				for _, order := range orders {
					holds = holds.Add([]graph.Size{s.Less(t), s.Equal(t), t.Less(s)}[order+1])
				}
			case !s.Known() || !t.Known():
				n.refuse("on an open size and a fraction")
			case !math.IsNaN(float64(a.floats[i])) && !math.IsNaN(float64(b.floats[i])):
				holds = graph.Fixed(truth(slices.Contains(orders, cmp.Compare(a.floats[i], b.floats[i]))))
			}
			return holds
		}))
	}
}

func readWhere(n *node) *value {
	in := n.constants(n.in...)
	n.sameType(in[1], in[2])
	condition := n.cast(in[0], wire.Bool).ints
	if !condition.Known() {
		i := -1
		return n.zip(in[1], in[2], func(yes, no graph.Size) graph.Size { i++; return no.Add(yes.Sub(no).Mul(condition[i])) })
	}
	return n.lookUp(in[1:], func(positions []*value) *value {
		for i, c := range condition {
			if c == one {
				positions[1].floats[i] = positions[0].floats[i]
			}
		}
		return positions[1]
	})
}

func rounding(round func(float64) float64) reader {
	return func(n *node) *value {
		x := n.constants(n.in[0])[0]
		n.tensors(x)
		return constant(x.typ, x.Shape, mapped(x.floats, func(f float32) float32 { return float32(round(float64(f))) }), x.ints)
	}
}

// product serves the element count of a shape.
func product(n *node, x *value, op graph.Reduce) *value {
	if !x.integer() || x.rank() != 1 || len(op.Axes) == 0 {
		n.refuse("on anything but a list of integers")
	}
	return constant(x.typ, ones(int(truth(op.KeepDims))), nil, graph.Shape{wrap(n.constants(x)[0].ints.Len(), x.typ)})
}

func readRange(n *node) *value {
	var ends [3]float64 // start, limit, delta
	sizes, whole := make(graph.Shape, 3), [3]bool{}
	for i, v := range n.constants(n.in...) {
		if n.sameType(v, n.in[0]); v.len() != 1 {
			n.fail("its inputs must be scalars")
		}
		if sizes[i], whole[i] = v.whole(0); whole[i] {
			ends[i] = float64(sizes[i].Int64())
		} else {
			ends[i] = float64(v.floats[0])
		}
	}
	start, delta, typ := sizes[0], sizes[2], n.in[0].typ
	if !sizes.Known() {
		if slices.Contains(whole[:], false) {
			n.refuse("on an open size and a fraction")
		}
		y := n.apply(graph.Range{Start: start, Count: zero.Sub(start.Sub(sizes[1]).Div(delta))}, n.reshape(n.carried(n.in[2])))
		if typ != wire.Float32 {
			return n.checked(y, typ, false)
		}
		return y
	}
	count := max(0, math.Ceil((ends[1]-ends[0])/ends[2]))
	if count > graph.MaxLen || math.IsNaN(count) {
		n.fail("it has %g elements", count)
	}
	n.spend(int(count))
	steps := span(0, int(count))
	if typ != wire.Float32 {
		return integers(typ, mapped(steps, func(i int) graph.Size { return start.Add(graph.Fixed(i).Mul(delta)) }), len(steps))
	}
	return floats(mapped(steps, func(i int) float32 { return float32(ends[0] + float64(i)*ends[2]) }), len(steps))
}
