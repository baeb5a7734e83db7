package strided

import (
	"math"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A Reduction folds many elements into one.
type Reduction int

// The reductions. Max propagates NaN.
const (
	Sum Reduction = iota
	Mean
	Max
)

// Reduce undoes broadcasting: it folds src, which must not be empty, along the
// axes that dst lacks or has size 1 in.
func Reduce(r *parallel.Runner, op Reduction, dst, src Array) {
	var l loop
	for i, n := range src.Shape {
		l.add(n, [3]int{src.Strides[i], broadcastStride(dst.Shape, dst.Strides, i, len(src.Shape))})
	}
	reduce(r, op, &l, dst.Data, src.Data)
}

// ReduceStrides is Reduce along the axes of src where dstStrides is 0.
func ReduceStrides(r *parallel.Runner, op Reduction, dst []float32, dstStrides []int, src Array) {
	var l loop
	for i, n := range src.Shape {
		l.add(n, [3]int{src.Strides[i], dstStrides[i]})
	}
	reduce(r, op, &l, dst, src.Data)
}

// A folding is a reduction's loop over src (array 0) and dst (array 1).
type folding struct {
	op       Reduction
	dst, src []float32

	kept, folded loop
	inner        axis // src's fastest axis, of either kind
	count        int  // elements folded into each result
	across       int  // tiles along inner, if it is kept

	units kernel.Runs // of results, or of tiles of them if inner is kept
}

func reduce(r *parallel.Runner, op Reduction, l *loop, dst, src []float32) {
	l.merge()
	j := folding{op: op, dst: dst, src: src, inner: l.take(l.rank - 1), across: 1}
	for _, a := range l.axes[:l.rank] {
		if a.stride[1] == 0 {
			j.folded.add(a.n, a.stride)
		} else {
			j.kept.add(a.n, a.stride)
		}
	}
	j.count = j.folded.len()
	work := j.count * j.inner.n
	if j.inner.stride[1] == 0 {
		j.count = work
	} else {
		j.across = ints.CeilDiv(j.inner.n, tileLen)
	}
	if n := j.kept.len(); op != Max && j.columns() {
		kernel.ColumnSums(r, src[:n*work], dst[:n*j.inner.n], n, j.scale())
		return
	}
	j.units = kernel.Cut(r, j.kept.len()*j.across, 1, ints.CeilDiv(work, j.across))
	parallel.For(r, j.units.Count, j)
}

// columns reports whether j folds the rows of a dense stack of matrices.
func (j *folding) columns() bool {
	n := j.inner.n
	return j.inner.stride == [3]int{1, 1} && j.folded.rank == 1 && j.folded.axes[0].stride[0] == n &&
		(j.kept.rank == 0 || j.kept.rank == 1 && j.kept.axes[0].stride == [3]int{j.count * n, n})
}

func (j *folding) scale() float32 {
	if j.op == Mean {
		return 1 / float32(j.count)
	}
	return 1
}

func (j *folding) Do(task int, s *parallel.Scratch) {
	buf := s.Floats(3 * tileLen)
	for u, end := j.units.At(task); u < end; u++ {
		at := j.kept.offsets(u / j.across)
		if j.inner.stride[1] == 0 {
			j.dst[at[1]] = j.along(at[0], buf)
			continue
		}
		col := u % j.across * tileLen
		out := j.between(at[0], col, buf)
		stride := j.inner.stride[1]
		tile{j.dst[at[1]+col*stride:], 1, len(out), 0, stride}.copy(tile{out, 1, len(out), 0, 1})
	}
}

// run returns up to a tile of the inner axis, from column col of the row at src[at].
func (j *folding) run(at, col int, buf []float32) []float32 {
	stride := j.inner.stride[0]
	return tile{j.src[at+col*stride:], 1, min(tileLen, j.inner.n-col), 0, stride}.load(buf)
}

// along folds whole rows into one number.
func (j *folding) along(at int, buf []float32) float32 {
	sum, most := 0.0, float32(math.Inf(-1))
	for i := range j.folded.len() {
		row := at + j.folded.offsets(i)[0]
		for col := 0; col < j.inner.n; col += tileLen {
			if x := j.run(row, col, buf); j.op == Max {
				most = max(most, simd.MaxOf(x))
			} else {
				sum += float64(simd.Sum(x))
			}
		}
	}
	switch j.op {
	case Max:
		return most
	case Mean:
		sum /= float64(j.count)
	}
	return float32(sum)
}

// between folds rows into one row. It works in blocks, which keeps the rounding
// error of a long sum small.
func (j *folding) between(at, col int, buf []float32) []float32 {
	const block = 512
	fold := simd.Add
	if j.op == Max {
		fold = simd.Max
	}
	n := min(tileLen, j.inner.n-col)
	total, part := buf[tileLen:][:n], buf[2*tileLen:][:n]
	for lo := 0; lo < j.count; lo += block {
		copy(part, j.run(at+j.folded.offsets(lo)[0], col, buf))
		for i := lo + 1; i < min(lo+block, j.count); i++ {
			fold(part, part, j.run(at+j.folded.offsets(i)[0], col, buf))
		}
		if lo == 0 {
			copy(total, part)
		} else {
			fold(total, total, part)
		}
	}
	if j.op == Mean {
		simd.Affine(total, total, j.scale(), 0)
	}
	return total
}
