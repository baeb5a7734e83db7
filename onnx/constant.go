package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/strided"
	"github.com/quern/quern/onnx/internal/wire"
)

// The operators in this file work on constants and shapes, and leave nothing in the model.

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
			return integers(wire.Int64, []int64{v})
		case []int64:
			return integers(wire.Int64, v, len(v))
		}
	}
	n.fail("it needs exactly one value")
	return nil
}

func readConstantOfShape(n *node) *value {
	shape, fill := n.ints(0, "a shape"), floats([]float32{0})
	if t := setting[*wire.Tensor](n, "value"); t != nil {
		if fill = n.stored(t); fill.refusal != "" {
			return fill
		}
	}
	fill = n.reshape(fill)
	if slices.Contains(shape, 0) && len(shape) <= graph.MaxRank {
		n.check(strided.Check(shape, graph.MaxLen))
		return &value{typ: fill.typ, shape: shape, constant: true}
	}
	return n.expand(fill, shape)
}

func readShape(n *node) *value {
	shape := n.in[0].shape
	limit := func(i int) int { return min(max(strided.Wrap(i, len(shape)), 0), len(shape)) }
	start, end := limit(n.int("start")), len(shape)
	if n.given("end") != nil {
		end = limit(n.int("end"))
	}
	shape = shape[start:max(start, end)]
	return integers(wire.Int64, toInt64s(shape), len(shape))
}

func readSize(n *node) *value { return integers(wire.Int64, []int64{int64(n.in[0].len())}) }

func readCast(n *node) *value { return n.cast(n.in[0], wire.Type(n.int("to"))) }

func readCastLike(n *node) *value { return n.cast(n.in[0], n.in[1].typ) }

func (n *node) cast(x *value, to wire.Type) *value {
	if x.typ == to {
		return x
	}
	if !x.constant || to.Size() == 0 || to == wire.Float64 {
		n.refuse("to %v", to)
	}
	n.spend(x.len())
	switch {
	case to == wire.Float32:
		return toFloats(x)
	case x.integer():
		return integers(to, mapped(x.ints, func(i int64) int64 { return wrap(i, to) }), x.shape...)
	case to == wire.Bool:
		return integers(to, mapped(x.floats, func(f float32) int64 { return truth(f != 0) }), x.shape...)
	}
	return integers(to, mapped(x.floats, func(f float32) int64 { return wrap(int64(f), to) }), x.shape...)
}

func toFloats(x *value) *value {
	return floats(mapped(x.ints, func(i int64) float32 { return float32(i) }), x.shape...)
}

// constants returns in, which must be constants, broadcast to one shape.
func (n *node) constants(in ...*value) []*value {
	var shape []int
	for _, v := range in {
		if !v.constant {
			n.refuse("on values computed at run time")
		}
		var err error
		shape, err = strided.Broadcast(shape, v.shape)
		n.check(err)
	}
	return mapped(in, func(v *value) *value {
		v = n.expand(v, shape)
		n.spend(v.len())
		return v
	})
}

func (n *node) sameType(a, b *value) {
	if a.typ != b.typ {
		n.fail("inputs are both %v and %v", a.typ, b.typ)
	}
}

// zip combines two integer constants element by element.
func (n *node) zip(a, b *value, f func(a, b int64) int64) *value {
	in := n.constants(a, b)
	if n.sameType(a, b); !a.integer() {
		n.refuse("on float32 values")
	}
	out := make([]int64, in[0].len())
	for i := range out {
		out[i] = wrap(f(in[0].ints[i], in[1].ints[i]), a.typ)
	}
	return integers(a.typ, out, in[0].shape...)
}

func (n *node) integerBinary(op graph.Binary, a, b *value) *value {
	return n.zip(a, b, func(a, b int64) int64 {
		switch op {
		case graph.Add:
			return a + b
		case graph.Sub:
			return a - b
		case graph.Mul:
			return a * b
		case graph.Div:
			return a / n.divisor(b)
		case graph.Maximum:
			return max(a, b)
		}
		return min(a, b)
	})
}

func (n *node) divisor(i int64) int64 {
	if i == 0 {
		n.fail("it divides by zero")
	}
	return i
}

func readMod(n *node) *value {
	truncate := n.flag("fmod")
	return n.zip(n.in[0], n.in[1], func(a, b int64) int64 {
		r := a % n.divisor(b)
		if !truncate && r != 0 && (r < 0) != (b < 0) {
			r += b
		}
		return r
	})
}

func readNeg(n *node) *value {
	if x := n.in[0]; x.integer() {
		return n.zip(x, x, func(a, _ int64) int64 { return -a })
	}
	return n.apply(graph.Neg, n.in[0])
}

func readAbs(n *node) *value {
	if x := n.in[0]; x.integer() {
		return n.zip(x, x, func(a, _ int64) int64 { return max(a, -a) })
	}
	return n.apply(graph.Abs, n.in[0])
}

// logic reads an operator on one or two truth values.
func logic(f func(a, b bool) bool) reader {
	return func(n *node) *value {
		return n.zip(n.in[0], n.in[len(n.in)-1], func(a, b int64) int64 { return truth(f(a != 0, b != 0)) })
	}
}

// compare reads an operator that is true where cmp.Compare gives one of orders.
func compare(orders ...int) reader {
	return func(n *node) *value {
		in := n.constants(n.in...)
		a, b := in[0], in[1]
		n.sameType(a, b)
		out := make([]int64, a.len())
		for i := range out {
			if a.integer() {
				out[i] = truth(slices.Contains(orders, cmp.Compare(a.ints[i], b.ints[i])))
			} else if x, y := float64(a.floats[i]), float64(b.floats[i]); !math.IsNaN(x) && !math.IsNaN(y) {
				out[i] = truth(slices.Contains(orders, cmp.Compare(x, y)))
			}
		}
		return integers(wire.Bool, out, a.shape...)
	}
}

func readWhere(n *node) *value {
	in := n.constants(n.in...)
	condition, yes, no := in[0], in[1], in[2]
	n.sameType(yes, no)
	out := &value{typ: no.typ, shape: no.shape, constant: true, floats: slices.Clone(no.floats), ints: slices.Clone(no.ints)}
	for i, c := range n.cast(condition, wire.Bool).ints {
		if c != 0 && yes.integer() {
			out.ints[i] = yes.ints[i]
		} else if c != 0 {
			out.floats[i] = yes.floats[i]
		}
	}
	return out
}

func rounding(round func(float64) float64) reader {
	return func(n *node) *value {
		x := n.constants(n.in[0])[0]
		n.tensors(x)
		return floats(mapped(x.floats, func(f float32) float32 { return float32(round(float64(f))) }), x.shape...)
	}
}

// product serves the element count of a shape.
func product(n *node, x *value, op graph.Reduce) *value {
	if !x.integer() || x.rank() != 1 || len(op.Axes) == 0 {
		n.refuse("on anything but a list of integers")
	}
	n.spend(x.len())
	p := int64(1)
	for _, i := range x.ints {
		p *= i
	}
	return integers(x.typ, []int64{wrap(p, x.typ)}, ones(int(truth(op.KeepDims)))...)
}

func readRange(n *node) *value {
	var ends [3]float64 // start, limit, delta
	for i, v := range n.constants(n.in...) {
		if n.sameType(v, n.in[0]); v.len() != 1 {
			n.fail("its inputs must be scalars")
		}
		if v.integer() {
			ends[i] = float64(v.ints[0])
		} else {
			ends[i] = float64(v.floats[0])
		}
	}
	count := max(0, math.Ceil((ends[1]-ends[0])/ends[2]))
	if count > graph.MaxLen || math.IsNaN(count) {
		n.fail("it has %g elements", count)
	}
	n.spend(int(count))
	start, delta, steps := n.in[0], n.in[2], span(0, int(count))
	if start.integer() {
		return integers(start.typ, mapped(steps, func(i int) int64 { return start.ints[0] + int64(i)*delta.ints[0] }), len(steps))
	}
	return floats(mapped(steps, func(i int) float32 { return float32(ends[0] + float64(i)*ends[2]) }), len(steps))
}
