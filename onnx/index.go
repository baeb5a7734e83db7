package onnx

import (
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/strided"
)

func readConcat(n *node) *value { return n.concat(n.in, n.int("axis")) }

func (n *node) concat(parts []*value, axis int) *value {
	first := parts[0]
	axis = n.axis(axis, first.rank())
	switch parts = slices.DeleteFunc(slices.Clone(parts), func(v *value) bool { return v.len() == 0 }); len(parts) {
	case 0:
		return first
	case 1:
		return parts[0]
	}
	return n.move(graph.Concat{Axis: axis}, parts...)
}

func writeConcat(w *writer, op graph.Concat) {
	w.emit("Concat", w.in...)
	w.set("axis", op.Axis)
}

func readSlice(n *node) *value {
	x, starts, ends := n.in[0], n.ints(1, "starts"), n.ints(2, "ends")
	axes, steps := n.ints(3, "axes"), n.ints(4, "steps")
	if axes == nil {
		axes = span(0, len(starts))
	}
	if steps == nil {
		steps = ones(len(starts))
	}
	if len(ends) != len(starts) || len(axes) != len(starts) || len(steps) != len(starts) || slices.Contains(steps, 0) {
		n.fail("starts, ends, axes and steps differ in length, or a step is 0")
	}
	for i, axis := range n.axes(axes, x.rank()) {
		x = n.slice(x, axis, starts[i], ends[i], steps[i])
	}
	return x
}

func (n *node) slice(x *value, axis, start, end, step int) *value {
	size := x.shape[axis]
	limit := func(i, lo, hi int) int { return min(max(strided.Wrap(i, size), lo), hi) }
	switch {
	case step < 0:
		first, stop := limit(start, 0, size-1), limit(end, -1, size-1)
		return n.pick(x, axis, max(0, (first-stop-step-1)/-step), func(i int) int { return first + i*step })
	case limit(start, 0, size) >= limit(end, 0, size):
		return n.empty(x, axis)
	case start == 0 && step == 1 && (end == size || end == graph.MaxLen):
		// Any other end stays as written: it may cut a larger batch than this one.
		return x
	}
	return n.move(graph.Slice{Axis: axis, Start: start, End: end, Step: step}, x)
}

func writeSlice(w *writer, op graph.Slice) {
	w.emit("Slice", w.in[0], w.ints(op.Start), w.ints(op.End), w.ints(op.Axis), w.ints(op.Step))
}

func readSplit(n *node) *value {
	x, sizes, count := n.in[0], n.listOrInput("split"), len(n.Outputs)
	axis := n.axis(n.int("axis"), x.rank())
	whole := x.shape[axis]
	if count == 0 || n.given("num_outputs") != nil && n.int("num_outputs") != count {
		n.fail("%d outputs are the wrong number", count)
	}
	if len(sizes) == 0 {
		each := (whole + count - 1) / count
		sizes = append(slices.Repeat([]int{each}, count-1), whole-each*(count-1))
	}
	var parts []*value
	at := 0
	for _, size := range sizes {
		if len(sizes) != count || size < 0 || size > whole-at {
			break
		}
		parts, at = append(parts, n.slice(x, axis, at, at+size, 1)), at+size
	}
	if len(parts) != count || at != whole {
		n.fail("its %d parts do not add up to axis %d of shape %v", count, axis, x.shape)
	}
	n.more = parts[1:]
	return parts[0]
}

func readGather(n *node) *value {
	x, indices := n.in[0], n.ints(1, "indices")
	axis := n.axis(n.int("axis"), x.rank())
	y := n.pick(x, axis, len(indices), func(i int) int { return indices[i] })
	return n.reshape(y, slices.Concat(x.shape[:axis], n.in[1].shape, x.shape[axis+1:])...)
}

func writeGather(w *writer, op graph.Gather) {
	w.emit("Gather", w.in[0], w.ints(op.Indices...))
	w.set("axis", op.Axis)
}

func readTile(n *node) *value {
	x, repeats := n.in[0], n.ints(1, "repeats")
	if len(repeats) != x.rank() || len(repeats) > 0 && slices.Min(repeats) < 0 {
		n.fail("repeats do not suit shape %v", x.shape)
	}
	for axis, size := range x.shape {
		if repeats[axis] != 1 {
			x = n.pick(x, axis, toInt(int64(size)*int64(repeats[axis])), func(i int) int { return i % size })
		}
	}
	return x
}

// borders say which of size positions each mode of padding puts at position i, which may be outside them.
var borders = map[string]func(i, size int) int{
	"edge": func(i, size int) int { return min(max(i, 0), size-1) },
	"wrap": func(i, size int) int { return (i%size + size) % size },
	"reflect": func(i, size int) int {
		period := max(1, 2*(size-1))
		i = (i%period + period) % period
		return min(i, period-i)
	},
}

func readPad(n *node) *value {
	x, pads, axes := n.in[0], n.ints(1, "pads"), n.ints(3, "axes")
	if axes == nil {
		axes = span(0, x.rank())
	}
	if len(pads) != 2*len(axes) {
		n.fail("%d pads do not suit %d axes", len(pads), len(axes))
	}
	op := graph.Pad{Before: make([]int, x.rank()), After: make([]int, x.rank())}
	border, padded := borders[n.text("mode")], ones(x.rank())
	var grows bool
	for i, axis := range n.axes(axes, x.rank()) {
		before, after := pads[i], pads[i+len(axes)]
		x = n.slice(x, axis, max(-before, 0), max(x.shape[axis]+min(after, 0), 0), 1) // negative pads crop
		if before, after = max(before, 0), max(after, 0); before+after == 0 {
			continue
		}
		size := x.shape[axis]
		if size == 0 {
			n.refuse("on an empty tensor")
		}
		if border != nil {
			x = n.pick(x, axis, before+size+after, func(i int) int { return border(i-before, size) })
		} else {
			op.Before[axis], op.After[axis], padded[axis], grows = before, after, size, true
		}
	}
	if !grows {
		return x
	}
	n.tensors(x)
	fill := n.input(2)
	if fill == nil || fill.len() == 0 {
		return n.apply(op, x)
	}
	c, ok := fill.number()
	if !ok {
		n.refuse("with a constant_value that is not one stored number")
	}
	frame := op
	if frame.Value = c; finite(c) {
		return n.apply(frame, x)
	}
	// A model file cannot hold an infinite attribute, but it can hold an infinite weight.
	return n.add(n.apply(op, x), n.apply(frame, n.filled(0, padded...)))
}

func writePad(w *writer, op graph.Pad) {
	w.emit("Pad", w.in[0], w.ints(slices.Concat(op.Before, op.After)...), w.number(op.Value))
}
