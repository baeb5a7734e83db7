package onnx

import (
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/onnx/internal/wire"
)

// An 8-bit weight is the result of a graph.Dequantize. The byte kernels need a product to read
// that directly, so what would come between them is done here to the bytes and scales instead.

func isWeight8(v *graph.Value) bool {
	_, ok := v.Op.(graph.Dequantize)
	return ok
}

// weight8 returns the weight that an 8-bit constant stands for.
func (n *node) weight8(x *value, l levels) *value {
	shift, raw := least(wire.Int8)-least(l.typ), x.bytes
	if raw == nil {
		raw = mapped(x.ints, func(s graph.Size) byte { return byte(s.Int64()) })
	}
	words := n.words(x.Name, mapped(raw, func(b byte) int8 { return int8(b) + int8(shift) }))
	zeros := mapped(l.zeros, func(zero float32) float32 { return zero + shift })
	return n.assemble(graph.Dequantize{To: x.Shape.Ints(), Axis: l.axis}, words, l.scales, zeros)
}

func (n *node) words(name string, values []int8) *value {
	data := graph.Words(values).Data()
	n.spend(len(data))
	v := floats(data, len(data))
	v.Name = name
	return v
}

func (n *node) assemble(op graph.Dequantize, words *value, scales, zeros []float32) *value {
	// A dead channel may have a smaller scale than a graph may, and is as good as 0 with either.
	scales = mapped(scales, func(scale float32) float32 { return max(scale, graph.MinScale) })
	in := []*value{words, floats(scales, len(scales))}
	if slices.ContainsFunc(zeros, func(zero float32) bool { return zero != 0 }) {
		in = append(in, floats(repeated(zeros, len(scales)), len(scales)))
	}
	return n.record(op, in...)
}

// transposeWeight transposes an 8-bit matrix.
func (n *node) transposeWeight(w *value) *value {
	op := w.Op.(graph.Dequantize)
	words := n.words(w.in[0].Name, graph.Transposed(op.Values(w.in[0].floats), op.To[1]))
	return n.record(graph.Dequantize{To: []int{op.To[1], op.To[0]}, Axis: 1 - op.Axis}, append([]*value{words}, w.in[1:]...)...)
}

// rescale returns w with its positions along the first axis multiplied by one factor, or one each.
func (n *node) rescale(w *value, factors []float32) *value {
	if op, ok := w.Op.(graph.Dequantize); ok && (op.Axis == 0 || w.in[1].len() == 1) {
		count := max(w.in[1].len(), len(factors))
		n.spend(count)
		if scales := products(repeated(w.in[1].floats, count), factors); !slices.ContainsFunc(scales, notScale) {
			var zeros []float32
			if op.Axis = 0; len(w.in) == 3 {
				zeros = w.in[2].floats
			}
			return n.assemble(op, w.in[0], scales, zeros)
		}
	}
	if len(factors) == 1 {
		return n.affine(w, factors[0], 0)
	}
	return n.mul(w, levels{}.along(w, factors))
}

// products multiplies scales by one factor, or by one each.
func products(scales, factors []float32) []float32 {
	return mapped(span(0, len(scales)), func(i int) float32 { return scales[i] * factors[i%len(factors)] })
}

// oneRow gives the input or the weight of a 1-d convolution a height of 1, before any rounding.
func (n *node) oneRow(v *value) *value {
	shape := slices.Insert(slices.Clone(v.Shape), 2, one)
	switch op := v.Op.(type) {
	case graph.Quantize, graph.DynamicQuantize:
		return n.apply(op, n.reshape(v.in[0], shape...))
	case graph.Dequantize:
		if op.To = shape.Ints(); op.Axis < 2 {
			return n.record(op, v.in...)
		}
	}
	return n.reshape(v, shape...)
}
