package onnx

import (
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/strided"
)

// PyTorch writes as_strided, which most often changes nothing, as a Gather of a flat tensor
// at a sum of ranges. If that has an open size, it is a reshape only by this proof.

// inOrder reports whether at holds 0, 1, 2 and so on, in every call.
func (n *node) inOrder(at *value) bool {
	strides, ok := n.strides(at, at.Shape)
	for i, size := range at.Shape {
		ok = ok && (size == one || strides[i] == at.Shape[i+1:].Len())
	}
	return ok
}

// strides returns how much v's elements grow, from 0, with each step along each axis of a
// shape that v is broadcast to, if they grow evenly.
func (n *node) strides(v *value, to graph.Shape) (graph.Shape, bool) {
	n.spend(openCost)
	own, ok := make(graph.Shape, v.rank()), true
	switch op := v.Op.(type) {
	case nil:
		if !v.constant || v.integer() {
			return nil, false
		}
		n.spend(v.len() * v.rank())
		shape := v.Shape.Ints()
		steps := strided.RowMajor(shape)
		for k, x := range v.floats {
			for i, step := range steps {
				if shape[i] > 1 {
					own[i], x = graph.Fixed(int64(v.floats[step])), x-float32(k/step%shape[i])*v.floats[step]
				}
			}
			_, whole := v.whole(k)
			ok = ok && whole && x == 0
		}
	case graph.Range:
		if ok = op.Start == zero && v.in[0].constant; ok && op.Count != one {
			own[0], ok = v.in[0].whole(0)
		}
	case graph.Integer, graph.Expand:
		own, ok = n.strides(v.in[0], v.Shape)
	case graph.Reshape:
		isOne := func(s graph.Size) bool { return s == one }
		from, sizes := v.in[0].Shape, slices.DeleteFunc(slices.Clone(v.Shape), isOne)
		before, even := n.strides(v.in[0], from)
		ok = even && slices.Equal(slices.DeleteFunc(slices.Clone(from), isOne), sizes)
		for i, k := 0, 0; ok && i < len(own); i++ {
			if v.Shape[i] != one {
				k += slices.IndexFunc(from[k:], func(s graph.Size) bool { return s != one }) + 1
				own[i] = before[k-1]
			}
		}
	case graph.Binary:
		own, ok = n.strides(v.in[0], v.Shape)
		other, even := n.strides(v.in[1], v.Shape)
		factor, isFactor := v.in[1].number()
		ok = ok && (op == graph.Add && even || op == graph.Mul && isFactor && factor == float32(int32(factor)))
		for i := 0; ok && i < len(own); i++ {
			if op == graph.Add {
				own[i] = own[i].Add(other[i])
			} else {
				own[i] = own[i].Mul(graph.Fixed(int64(factor)))
			}
		}
	default:
		return nil, false
	}
	for i, size := range v.Shape {
		ok = ok && (size == one || size == to[len(to)-v.rank()+i])
	}
	return append(make(graph.Shape, len(to)-v.rank()), own...), ok
}
