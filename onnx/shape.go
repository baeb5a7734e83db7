package onnx

import (
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/strided"
)

func readIdentity(n *node) *value { return n.in[0] }

func readDropout(n *node) *value {
	if slices.Contains(n.ints(2, "training_mode"), 1) {
		n.refuse("in training mode")
	}
	return n.in[0]
}

func readReshape(n *node) *value {
	x, to := n.in[0], n.ints(1, "a shape")
	for i, size := range to {
		if size == 0 && !n.flag("allowzero") {
			to[i] = x.shape[n.axis(i, x.rank())]
		}
	}
	return n.reshape(x, to...)
}

func writeReshape(w *writer, op graph.Reshape) { w.emit("Reshape", w.in[0], w.ints(op.To...)) }

func readFlatten(n *node) *value {
	x, axis := n.in[0], n.int("axis")
	if axis != x.rank() {
		axis = n.axis(axis, x.rank())
	}
	return n.reshape(x, strided.Len(x.shape[:axis]), strided.Len(x.shape[axis:]))
}

func readSqueeze(n *node) *value {
	x := n.in[0]
	axes := n.axes(n.listOrInput("axes"), x.rank())
	var to []int
	for i, size := range x.shape {
		switch named := slices.Contains(axes, i); {
		case named && size != 1:
			n.fail("axis %d of shape %v is not of size 1", i, x.shape)
		case !named && (len(axes) > 0 || size != 1):
			to = append(to, size)
		}
	}
	return n.reshape(x, to...)
}

func readUnsqueeze(n *node) *value {
	x, axes := n.in[0], n.listOrInput("axes")
	to := slices.Clone(x.shape)
	for _, axis := range slices.Sorted(slices.Values(n.axes(axes, x.rank()+len(axes)))) {
		to = slices.Insert(to, axis, 1)
	}
	return n.reshape(x, to...)
}

func readTranspose(n *node) *value {
	x, axes := n.in[0], n.list("perm")
	if len(axes) == 0 {
		axes = span(0, x.rank())
		slices.Reverse(axes)
	}
	return n.permute(x, n.axes(axes, x.rank())...)
}

func writePermute(w *writer, op graph.Permute) {
	if w.emit("Transpose", w.in...); len(op.Axes) > 0 {
		w.set("perm", op.Axes)
	}
}

func readExpand(n *node) *value {
	shape, err := strided.Broadcast(n.in[0].shape, n.ints(1, "a shape"))
	n.check(err)
	return n.expand(n.in[0], shape)
}

// expand broadcasts x to a shape that it fits.
func (n *node) expand(x *value, shape []int) *value {
	if slices.Equal(x.shape, shape) {
		return x
	}
	if x.integer() {
		return lookUp(x.typ, x.ints, n.expand(n.positions(x, 0), shape))
	}
	stretch := slices.Clone(shape)
	for i, size := range x.shape {
		if size != 1 {
			stretch[len(shape)-x.rank()+i] = 1
		}
	}
	if slices.Contains(shape, 0) {
		n.refuse("to an empty tensor")
	}
	y := n.apply(graph.Mul, x, n.filled(1, stretch...))
	y.narrow = x
	return y
}

// blocks returns the sizes of an image and of the blocks that it is cut into or built from.
func (n *node) blocks() (batch, c, h, w, block int) {
	s, block := n.in[0].shape, n.int("blocksize")
	if len(s) != 4 || block < 1 || block > 1<<14 {
		n.fail("input %v has no blocks of size %d", s, block)
	}
	return s[0], s[1], s[2], s[3], block
}

func readDepthToSpace(n *node) *value {
	batch, _, h, w, k := n.blocks()
	var y *value
	if n.text("mode") == "DCR" {
		y = n.permute(n.reshape(n.in[0], batch, k, k, -1, h, w), 0, 3, 4, 1, 5, 2)
	} else {
		y = n.permute(n.reshape(n.in[0], batch, -1, k, k, h, w), 0, 1, 4, 2, 5, 3)
	}
	return n.reshape(y, batch, -1, h*k, w*k)
}

func readSpaceToDepth(n *node) *value {
	batch, c, h, w, k := n.blocks()
	y := n.permute(n.reshape(n.in[0], batch, c, h/k, k, w/k, k), 0, 3, 5, 1, 2, 4)
	return n.reshape(y, batch, -1, h/k, w/k)
}
