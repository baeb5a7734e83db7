package onnx

import (
	"math"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
)

func readClip(n *node) *value {
	x, bounds, fixed := n.in[0], [2]float32{-inf, inf}, true
	for i := range bounds {
		if v := n.input(i + 1); v != nil {
			c, ok := v.number()
			bounds[i], fixed = c, fixed && ok
		}
	}
	if lo, hi := bounds[0], bounds[1]; fixed && lo < inf && hi > -inf {
		return n.apply(graph.NewClamp(min(lo, hi), hi), x)
	}
	for i, op := range []graph.Binary{graph.Maximum, graph.Minimum} {
		if v := n.input(i + 1); v != nil {
			x = n.binary(op, x, v)
		}
	}
	return x
}

func writeClamp(w *writer, op graph.Clamp) {
	// An absent bound would mean the largest finite number, not infinity.
	c := graph.ClampOf(op)
	w.emit("Clip", w.in[0], w.number(c.Lo), w.number(c.Hi))
}

func readPRelu(n *node) *value {
	x, slope := n.in[0], n.in[1]
	if c, ok := slope.number(); ok && finite(c) {
		return n.apply(graph.LeakyReLU{Slope: c}, x)
	}
	return n.add(n.apply(graph.ReLU, x), n.mul(n.negativePart(x), slope))
}

func (n *node) negativePart(x *value) *value { return n.apply(graph.NewClamp(-inf, 0), x) }

// readCelu does not go through ELU, since alpha may be negative.
func readCelu(n *node) *value {
	x, alpha := n.in[0], n.float("alpha")
	if !finite(1 / alpha) {
		n.fail("alpha is 0")
	}
	tail := n.apply(graph.Exp, n.affine(n.negativePart(x), 1/alpha, 0))
	return n.add(n.apply(graph.ReLU, x), n.affine(tail, alpha, -alpha))
}

func readSelu(n *node) *value {
	return n.affine(n.apply(graph.ELU{Alpha: n.float("alpha")}, n.in[0]), n.float("gamma"), 0)
}

func readGelu(n *node) *value {
	x := n.in[0]
	if n.text("approximate") == "none" {
		return n.apply(graph.GELU, x)
	}
	// (1 + tanh u)/2 is the sigmoid of 2u, and u is √(2/π)·(x + 0.044715x³).
	const k = 2 * math.Sqrt2 / math.SqrtPi
	return n.mul(x, n.apply(graph.Sigmoid, n.mul(x, n.affine(n.mul(x, x), 0.044715*k, k))))
}

func readSwish(n *node) *value {
	return n.mul(n.in[0], n.apply(graph.Sigmoid, n.affine(n.in[0], n.float("alpha"), 0)))
}

func writeSiLU(w *writer, _ graph.Unary) { w.emit("Mul", w.in[0], w.emit("Sigmoid", w.in...)) }

func readMish(n *node) *value {
	return n.mul(n.in[0], n.apply(graph.Tanh, n.apply(graph.Softplus, n.in[0])))
}

func readSoftsign(n *node) *value { return n.div(n.in[0], n.affine(n.apply(graph.Abs, n.in[0]), 1, 1)) }

func readSoftmax(n *node) *value { return n.softmax(n.opset) }

func (n *node) softmax(opset int) *value {
	x := n.in[0]
	op := graph.Softmax{Log: n.Op == "LogSoftmax", Axis: n.axis(n.int("axis"), x.rank())}
	if opset >= 13 {
		return n.apply(op, x)
	}
	// Older opsets take the axis together with all those after it.
	joined := append(slices.Clone(x.Shape[:op.Axis]), free)
	return n.reshape(n.apply(op, n.reshape(x, joined...)), x.Shape...)
}
