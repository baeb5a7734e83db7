package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// Transpose transposes n stacked rows×cols matrices. It converts between
// channels-first and channels-last.
func Transpose(r *parallel.Runner, n, rows, cols int, src, dst []float32) {
	size := rows * cols
	if rows == 1 || cols == 1 || n*size == 0 {
		copy(dst, src[:n*size])
		return
	}
	job := transposing{src: src, dst: dst, n: n, rows: rows, cols: cols}
	job.stacks = min(n, ints.CeilDiv(n*size, taskFloats))
	job.bands = Parts(r, 2*size, ints.CeilDiv(max(rows, cols), line))
	parallel.For(r, job.stacks*job.bands, job)
}

type transposing struct {
	src, dst      []float32
	n, rows, cols int
	stacks, bands int // runs of matrices; cuts of the longer side
}

func (t *transposing) Do(task int, _ *parallel.Scratch) {
	first, last := span(task/t.bands, t.stacks, t.n)
	lo, hi := spanOf(task%t.bands, t.bands, max(t.rows, t.cols), line)
	for i := first; i < last; i++ {
		src, dst := t.src[i*t.rows*t.cols:], t.dst[i*t.rows*t.cols:]
		if t.rows > t.cols {
			simd.Transpose(dst[lo:], t.rows, src[lo*t.cols:], t.cols, hi-lo, t.cols)
		} else {
			simd.Transpose(dst[lo*t.rows:], t.rows, src[lo:], t.cols, t.rows, hi-lo)
		}
	}
}
