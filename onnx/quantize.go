package onnx

import (
	"cmp"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/onnx/internal/wire"
)

// Every style of quantised file becomes one plain graph of real values, with graph.Quantize
// where the file has bytes. The integers are recorded too, and pruned unless something reads them.

// A code tells what the computed integers of a quantised tensor stand for.
type code struct {
	real        *value // the result of a graph.Quantize or a graph.DynamicQuantize
	scale, zero *value // of the latter
}

func readQuantize(n *node) *value {
	typ := wire.Type(n.int("output_dtype"))
	if zero := n.input(2); zero != nil {
		typ = cmp.Or(typ, zero.typ)
	}
	return n.quantize(n.in[0], n.levels(n.in[0], cmp.Or(typ, wire.Uint8), n.levelsAxis(), 1, 2))
}

func (n *node) levelsAxis() int {
	if n.opset < 13 {
		return perTensor
	}
	return n.int("axis")
}

// quantize returns the integers that are nearest to x.
func (n *node) quantize(x *value, l levels) *value {
	n.tensors(x)
	switch x = n.carried(x); {
	case l.typ == wire.Int32:
		n.refuse("to %v", l.typ)
	case x.constant:
		n.spend(x.len())
		return l.encode(x)
	case len(l.scales) > 1:
		n.refuse("with a scale for each channel of a computed value")
	}
	op := l.rounding()
	if x.Op != op {
		x = n.apply(op, x)
	}
	y := n.whole(n.apply(graph.Affine{Scale: 1 / op.Scale, Shift: l.zeros[0]}, x), l.typ)
	y.code = &code{real: x}
	return y
}

// whole rounds x to the integers of an 8-bit type.
func (n *node) whole(x *value, typ wire.Type) *value {
	y := n.apply(graph.Quantize{Scale: 1, Zero: uint8(-least(typ))}, x)
	if y.constant {
		return n.cast(y, typ)
	}
	return y.as(typ)
}

func readDequantize(n *node) *value {
	x := n.in[0]
	if c := x.code; c != nil && c.scale == n.in[1] && c.zero == n.input(2) {
		return c.real
	}
	return n.operand(0, n.levelsAxis())
}

// operand returns the real values of input i, whose scale and zero point are the next two.
func (n *node) operand(i, axis int) *value {
	if n.input(i) == nil || n.input(i+1) == nil {
		n.fail("input %d or its scale is missing", i+1)
	}
	return n.dequantize(n.in[i], n.levels(n.in[i], n.in[i].typ, axis, i+1, i+2))
}

// dequantize returns what the integers x stand for. Lists of constants, such as biases, become floats.
func (n *node) dequantize(x *value, l levels) *value {
	rounded := l.typ != wire.Int32 && len(l.scales) == 1 && !x.constant
	switch {
	case rounded && x.code != nil && x.code.real.Op == l.rounding():
		return x.code.real
	case l.typ != wire.Int32 && x.constant && x.ints.Known() && x.rank() > 1:
		return n.weight8(x, l)
	}
	y := n.mul(n.sub(n.cast(n.widened(x), wire.Float32), l.along(x, l.zeros)), l.along(x, l.scales))
	if rounded { // which changes nothing, but lets the byte kernels read it
		return n.apply(l.rounding(), y)
	}
	return y
}

// onLevels makes the reader of an operator that picks from its first input's elements work on
// the real values of a quantised one, so that they can stay in bytes.
func onLevels(read reader) reader {
	return func(n *node) *value {
		x := n.in[0]
		if x.code == nil || x.code.scale != nil {
			return read(n)
		}
		op := x.code.real.Op.(graph.Quantize)
		l := levels{typ: x.typ, scales: []float32{op.Scale}, zeros: []float32{float32(op.Zero) + least(x.typ)}}
		inner := n.with(slices.Concat([]*value{x.code.real}, n.in[1:])...)
		if n.Op == "Pad" {
			fill := n.known(2, "a constant_value")
			if fill == nil || fill.empty() {
				fill = integers(x.typ, graph.Shape{zero})
			}
			n.sameType(x, fill)
			inner.in = []*value{inner.in[0], n.in[1], n.dequantize(n.reshape(fill), l), n.input(3)}
		}
		results := append([]*value{read(inner)}, inner.more...)
		if slices.ContainsFunc(results, func(y *value) bool { return y.loose != nil || y.empty() }) {
			return read(n)
		}
		return n.results(mapped(results, func(y *value) *value { return n.quantize(y, l) }))
	}
}

// with returns n with other inputs.
func (n node) with(in ...*value) *node {
	n.in = in
	return &n
}

func readDynamicQuantize(n *node) *value {
	x := n.in[0]
	reach := func(x *value) *value { return n.apply(graph.ReLU, n.apply(graph.Reduce{Kind: graph.Max}, x)) }
	below := reach(n.apply(graph.Neg, x))
	scale := n.apply(graph.Div, n.add(reach(x), below), floats([]float32{255}))
	scale = n.add(scale, n.apply(graph.ReLU, n.affine(scale, -2/graph.MinScale, 1))) // 1 if x is all 0
	c := &code{real: n.apply(graph.DynamicQuantize{}, x), scale: scale, zero: n.whole(n.div(below, scale), wire.Uint8)}
	y := n.whole(n.add(n.div(c.real, scale), n.cast(c.zero, wire.Float32)), wire.Uint8)
	if n.more = []*value{c.scale, c.zero}; !y.constant {
		y.code = c
	}
	return y
}
