package onnx

import (
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/onnx/internal/wire"
)

// The operators in this file compute on integers. Each is read as the float operator on what
// they stand for.

// result quantises y by the scale and the zero point in input i and the next.
func (n *node) result(y *value, i int, typ wire.Type) *value {
	if n.input(i) == nil {
		n.fail("input %d is missing", i+1)
	}
	if zero := n.input(i + 1); zero != nil {
		typ = zero.typ
	}
	return n.quantize(y, n.levels(y, typ, perTensor, i, i+1))
}

// qlinear is the row of an operator of ONNX Runtime's that takes so many operands, each with
// a scale and a zero point, and then those of its result.
func qlinear(operands int, read reader, attributes ...attribute) operator {
	return takes(2, 3*operands+2, func(n *node) *value {
		in := mapped(span(0, operands), func(i int) *value { return n.operand(3*i, perTensor) })
		return n.result(read(n.with(in...)), 3*operands, n.in[0].typ)
	}, attributes...).onBytes(microsoft)
}

func readQLinearSoftmax(n *node) *value { return n.softmax(n.int("opset")) }

func readQLinearConcat(n *node) *value {
	if len(n.in)%3 != 2 {
		n.fail("%d inputs are the wrong number", len(n.in))
	}
	parts := mapped(span(0, len(n.in)/3), func(i int) *value { return n.operand(2+3*i, perTensor) })
	return n.result(n.concat(parts, n.int("axis")), 0, n.in[2].typ)
}

func readQLinearMatMul(n *node) *value {
	return n.result(readMatMul(n.with(n.operand(0, -2), n.operand(3, -1))), 6, n.in[0].typ)
}

func readQLinearConv(n *node) *value {
	in := []*value{n.operand(0, perTensor), n.operand(3, 0)}
	if n.input(8) != nil {
		in = append(in, n.bias(n.in[8]))
	}
	return n.result(readConv(n.with(in...)), 6, n.in[0].typ)
}

// bias returns the real values of a product's bias, whose scale is that of one operand times the other's.
func (n *node) bias(b *value) *value {
	if b.typ != wire.Int32 {
		n.fail("its bias is %v, not int32", b.typ)
	}
	scales := products(n.in[4].floats, n.in[1].floats)
	return n.mul(n.cast(b, wire.Float32), floats(scales, len(scales)))
}

func readQGemm(n *node) *value {
	x, w := n.matrices(n.operand(0, perTensor), n.operand(3, 1-n.int("transB")))
	y := n.apply(graph.Linear{}, x, n.rescale(w, []float32{n.float("alpha")}))
	if n.input(6) != nil {
		y = n.add(y, n.affine(n.bias(n.in[6]), n.float("alpha"), 0))
	}
	if n.input(7) == nil {
		return y
	}
	return n.result(y, 7, n.in[0].typ)
}

// sums describe the integer product of a dynamically quantised input and a weight. A file casts
// them, and multiplies them by both scales.
type sums struct {
	input  *code
	weight *value
	axis   int // of the channels
	of     func(x, w *value) *value
}

func readConvInteger(n *node) *value {
	return n.sum(n.centred(0, perTensor), n.centred(1, 0), 1, func(x, w *value) *value { return readConv(n.with(x, w)) })
}

func readMatMulInteger(n *node) *value {
	a, b := n.centred(0, -2), n.centred(1, -1)
	if !isWeight8(b.Value) || b.rank() != 2 {
		return readMatMul(n.with(a, b)).as(wire.Int32)
	}
	return n.sum(a, n.permute(b, 1, 0), a.rank()-1, func(x, w *value) *value { return n.apply(graph.Linear{}, x, w) })
}

// centred returns an operand of an integer product, less its zero point.
func (n *node) centred(i, axis int) *value {
	x, zero := n.in[i], n.input(i+2)
	if x.typ != wire.Uint8 && x.typ != wire.Int8 {
		n.refuse("on %v values", x.typ)
	}
	if zero == nil || zero.constant {
		return n.dequantize(x, n.levels(x, x.typ, axis, len(n.in), i+2))
	}
	n.sameType(x, zero)
	return n.sub(n.cast(n.widened(x), wire.Float32), n.reshape(n.carried(zero)))
}

func (n *node) sum(x, w *value, axis int, of func(x, w *value) *value) *value {
	y := of(x, w).as(wire.Int32)
	if c := n.in[0].code; c != nil && c.scale != nil && c.zero == n.input(2) && isWeight8(w.Value) {
		y.sums = &sums{c, w, axis, of}
	}
	return y
}

// scaleSums returns x·y as a product of real values, if x is sums and y their scale, or else nil.
func (n *node) scaleSums(x, y *value) *value {
	s := x.sums
	if s == nil || y.rank() > x.rank() {
		return nil
	}
	var factors []float32
	if op, ok := y.Op.(graph.Affine); ok && op.Shift == 0 && y.in[0] == s.input.scale {
		factors = []float32{op.Scale}
	} else if y == s.input.scale {
		factors = []float32{1}
	} else if i := slices.Index(y.in, s.input.scale); i >= 0 && y.Op == graph.Mul && byChannel(y.in[1-i], x, s.axis) {
		factors = y.in[1-i].floats
	} else {
		return nil
	}
	return s.of(s.input.real, n.rescale(s.weight, n.positive(factors)))
}

// byChannel reports whether c is a constant that has one number, or one for each position along an axis of x.
func byChannel(c, x *value, axis int) bool {
	at := axis - x.rank() + c.rank()
	return c.constant && c.rank() <= x.rank() && (c.len() == 1 || at >= 0 && c.Shape[at] == x.Shape[axis] && c.Shape[at].Is(c.len()))
}
