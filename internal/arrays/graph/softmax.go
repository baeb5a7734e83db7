package graph

import (
	"math"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/simd"
)

func init() {
	register(1, 1, "x", "the softmax along the axis, or its logarithm", Softmax{}, Softmax{Log: true})
}

// Softmax turns scores along Axis into probabilities, or into their logarithms.
type Softmax struct {
	anyLayout
	Log  bool `json:"-"` // told by the name
	Axis int  `json:"axis"`
}

// Name implements Op.
func (op Softmax) Name() string {
	if op.Log {
		return "log_softmax"
	}
	return "softmax"
}

// Shape implements Op.
func (op Softmax) Shape(in []Shape) (Shape, error) {
	_, err := in[0].axis(op.Axis)
	return in[0], err
}

// Cost implements coster.
func (op Softmax) Cost(_ []Type, out Type) kernel.Cost {
	return byRows(out, out.Shape[strided.Wrap(op.Axis, len(out.Shape))], 3)
}

func (op Softmax) separable(in []Shape, _ []bool) bool { return notFirst(op.Axis, in[0]) }

// Forward implements Op.
func (op Softmax) Forward(r *parallel.Runner, in []Operand, out Operand) {
	f := softmax
	if op.Log {
		f = logSoftmax
	}
	eachLane(r, f, out, in[0], op.Axis)
}

// Backward implements Differentiable.
func (op Softmax) Backward(g *Grad) {
	f := softmaxGrad
	if op.Log {
		f = logSoftmaxGrad
	}
	eachLane(g.R, f, g.DOut, g.Out, op.Axis)
	g.Hand(0)
}

// The next four take many lanes of n elements at once. Lanes are often short, so
// whatever is alike for them all is one call.

func softmax(y, x, _ []float32, n int) {
	simd.Grid{Rows: len(y) / n, Cols: n, Stride: n}.Softmax(y, x, false)
}

func logSoftmax(y, x, tmp []float32, n int) {
	lowerToZero(y, x, n)
	simd.Exp(tmp, y)
	for i := 0; i < len(y); i += n {
		simd.Affine(y[i:i+n], y[i:i+n], 1, -float32(math.Log(float64(simd.Sum(tmp[i:i+n])))))
	}
}

func softmaxGrad(g, y, tmp []float32, n int) {
	simd.Flush(tmp, y, tiny)
	for i := 0; i < len(g); i += n {
		kernel.SoftmaxGrad(g[i:i+n], tmp[i:i+n])
	}
}

func logSoftmaxGrad(g, y, tmp []float32, n int) {
	simd.Exp(tmp, y)
	simd.Flush(tmp, tmp, tiny)
	for i := 0; i < len(g); i += n {
		simd.Axpy(-simd.Sum(g[i:i+n]), tmp[i:i+n], g[i:i+n])
	}
	simd.Flush(g, g, tiny)
}

// lowerToZero subtracts each lane's maximum, so that no exponential overflows.
func lowerToZero(y, x []float32, n int) {
	for i := 0; i < len(y); i += n {
		simd.Affine(y[i:i+n], x[i:i+n], 1, -simd.MaxOf(x[i:i+n]))
	}
}

// eachLane calls f on the lines of elements along an axis of dst, some at a time, with the
// same lines of src, a temporary of their size and the length of a line. f may read dst too.
func eachLane(r *parallel.Runner, f func(dst, src, tmp []float32, n int), dst, src Operand, axis int) {
	axis = strided.Wrap(axis, len(src.Shape))
	j := lanes{f: f, dst: dst.Data, src: src.Data, n: src.Shape[axis], inner: src.Strides[axis]}
	j.tasks = kernel.Cut(r, len(src.Data)/j.n, 1, 4*j.n+6*kernel.CallWork/kernel.MoveWork) // each lane takes some calls
	parallel.For(r, j.tasks.Count, j)
}

// lanes sees its data as (outer, n, inner), which is outer·inner lanes.
type lanes struct {
	f        func(dst, src, tmp []float32, n int)
	dst, src []float32
	n, inner int
	tasks    kernel.Runs
}

func (j *lanes) Do(task int, s *parallel.Scratch) {
	n, block := j.n, max(1, chunkLen/j.n)*j.n
	tmp := s.Floats(block)
	apply := func(dst, src []float32) {
		for at := 0; at < len(dst); at += block {
			size := min(block, len(dst)-at)
			j.f(dst[at:][:size], src[at:][:size], tmp[:size], n)
		}
	}
	lane, end := j.tasks.At(task)
	if j.inner == 1 {
		apply(j.dst[lane*n:end*n], j.src[lane*n:])
		return
	}
	dst, src := s.Floats((end-lane)*n), s.Floats((end-lane)*n)
	for lane < end {
		at, count := lane/j.inner*n*j.inner+lane%j.inner, min(end-lane, j.inner-lane%j.inner)
		simd.Transpose(dst, n, j.dst[at:], j.inner, n, count)
		simd.Transpose(src, n, j.src[at:], j.inner, n, count)
		apply(dst[:count*n], src)
		simd.Transpose(j.dst[at:], j.inner, dst, n, count, n)
		lane += count
	}
}
