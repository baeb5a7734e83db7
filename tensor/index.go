package tensor

import (
	"fmt"

	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
)

// Concat joins tensors along an axis. Their other axes must agree.
func Concat(axis int, ts ...*Tensor) *Tensor {
	if len(ts) == 0 {
		panic("tensor: Concat: no tensors")
	}
	axis = ts[0].axis("Concat", axis)
	shape := ts[0].a.Shape
	for _, t := range ts[1:] {
		var err error
		shape, err = strided.Joined(shape, t.a.Shape, axis)
		check("Concat", err)
	}
	out, at := New(shape...), 0
	for _, t := range ts {
		out.Slice(axis, at, at+t.Dim(axis)).CopyFrom(t)
		at += t.Dim(axis)
	}
	return out
}

// Gather returns the given positions along an axis, like PyTorch's index_select.
// Positions may repeat, and negative ones count from the end.
func (t *Tensor) Gather(axis int, indices []int) *Tensor {
	shape, err := strided.Gathered(t.a.Shape, axis, indices)
	check("Gather", err)
	src := t.Reshape(t.a.Shape...)
	return compute(shape, func(r *parallel.Runner, out strided.Array) {
		strided.Gather(r, out, src.a, t.axis("Gather", axis), indices)
	})
}

// ArgMax returns the position of the largest element along an axis, for each
// index of the other axes in row-major order. Ties and NaN are as in TopK.
func (t *Tensor) ArgMax(axis int) []int {
	_, indices := t.topK("ArgMax", axis, 1)
	return indices
}

// TopK returns the k largest elements along an axis, largest first, and their
// positions on that axis in the row-major order of values. Of equal elements the
// first wins, and NaN is larger than any number.
func (t *Tensor) TopK(axis, k int) (values *Tensor, indices []int) {
	return t.topK("TopK", axis, k)
}

func (t *Tensor) topK(op string, axis, k int) (*Tensor, []int) {
	axis = t.axis(op, axis)
	shape := t.Shape()
	n, inner := shape[axis], strided.Len(shape[axis+1:])
	if k < 1 || k > n {
		panic(fmt.Sprintf("tensor: %s: cannot take %d along axis %d of shape %v", op, k, axis, shape))
	}
	shape[axis] = k
	src, values := t.Contiguous().Data(), New(shape...)
	indices, best := make([]int, values.Len()), make([]int, 0, 2*k)
	for lane := range len(src) / n {
		outer, i := lane/inner, lane%inner
		x := src[outer*n*inner+i:]
		for rank, at := range strided.Largest(best, x, n, inner, k) {
			to := (outer*k+rank)*inner + i
			values.a.Data[to], indices[to] = x[at*inner], at
		}
	}
	return values, indices
}
