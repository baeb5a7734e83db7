package onnx

import (
	"math"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/strided"
)

// readResize resizes one axis at a time.
func readResize(n *node) *value {
	x, axes, sizes := n.in[0], n.list("axes"), n.sizes(3, "sizes")
	if n.tensors(x); len(axes) == 0 {
		axes = span(0, x.rank())
	}
	var scales []float32
	if v := n.known(2, "scales"); v != nil {
		scales = v.floats
	}
	if len(scales)+len(sizes) != len(axes) || len(scales) > 0 && len(sizes) > 0 {
		n.fail("it needs either a scale or a size for each of %d axes", len(axes))
	}
	for i, axis := range n.axes(axes, x.rank()) {
		op, from := graph.Resize{Axis: axis, Align: n.text("coordinate_transformation_mode")}, x.Shape[axis]
		if n.text("mode") == "nearest" {
			op.Round = n.text("nearest_mode")
		}
		var exact float64
		if len(sizes) > 0 {
			op.To, exact = sizes[i], float64(sizes[i].Int())
		} else {
			// The product is rounded to float32, or 0.7 of 10 would fall short of 7.
			op.Scale, exact = scales[i], float64(float32(from.Int())*scales[i])
		}
		known := from.Known() && op.To.Known()
		if !known {
			exact = float64(op.Scale)
		}
		switch {
		case op.Scale == 1 || op.To == from:
		case op.Align == "align_corners" && exact != math.Floor(exact):
			n.refuse("with align_corners to a fractional size") // runtimes disagree on its meaning
		case !known:
			x = n.apply(op, x)
		case exact >= 1 && exact <= graph.MaxLen:
			x = n.resize(x, op, int(exact))
		default:
			n.fail("axis %d of shape %v cannot be resized to %g", axis, x.Shape, exact)
		}
	}
	return x
}

// resize spells op out for known sizes, which allows it any scale: it picks the nearest
// positions, or blends two.
func (n *node) resize(x *value, op graph.Resize, count int) *value {
	n.spend(count)
	at := make([]float32, count)
	op.Sources(at, x.Shape[op.Axis].Int())
	pick := func(round func(float64) float64) *value {
		return n.pick(x, op.Axis, count, func(i int) int { return int(round(float64(at[i]))) })
	}
	below := pick(math.Floor)
	if op.Round != "" {
		return below
	}
	above, share := pick(math.Ceil), mapped(at, func(at float32) float32 { return at - float32(math.Floor(float64(at))) })
	return n.add(below, n.mul(n.sub(above, below), floats(share, ones(x.rank()-op.Axis).With(0, graph.Fixed(count)).Ints()...)))
}

func writeResize(w *writer, op graph.Resize) {
	if op.Scale != 0 {
		w.emit(w.row, w.in[0], "", w.floats([]float32{op.Scale}, 1))
	} else {
		w.emit(w.row, w.in[0], "", "", w.sizes(op.To))
	}
	w.set("axes", []int{strided.Wrap(op.Axis, len(w.shapes[0]))})
	if w.set("coordinate_transformation_mode", op.Align); op.Round != "" {
		w.set("nearest_mode", op.Round)
	} else {
		w.set("mode", "linear")
	}
}
