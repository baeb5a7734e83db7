package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// columns divides a dense matrix for the kernels that have a value for each
// column. Narrow rows are joined, and their values repeated, so that the kernels
// see whole vectors and sums that do not wait on each other.
type columns struct {
	size, cols int
	period     int // the length of a joined row
	parts      int
}

// joinedRow is the fewest floats in a row that is not joined to the next.
const joinedRow = 128

func newColumns(size, cols int) columns {
	c := columns{size: size, cols: cols, period: cols}
	if cols < joinedRow && size >= 1024 {
		for c.period < joinedRow || c.period%line != 0 && c.period < 1024 {
			c.period += cols
		}
	}
	c.parts = max(min(size/max(taskFloats, 16*c.period), manyCores), 1)
	return c
}

// span returns a part's floats.
func (c *columns) span(part int) (lo, hi int) { return spanOf(part, c.parts, c.size, c.period) }

// grids yields the joined rows of the floats [lo, hi), with their offset, and then any rest.
func (c *columns) grids(lo, hi int) func(yield func(int, simd.Grid) bool) {
	return func(yield func(int, simd.Grid) bool) {
		rest := (hi - lo) % c.period
		if yield(lo, simd.Grid{Rows: (hi - lo) / c.period, Cols: c.period, Stride: c.period}) && rest > 0 {
			yield(hi-rest, simd.Grid{Rows: 1, Cols: rest})
		}
	}
}

// repeat returns v once for each of the rows that are joined.
func (c *columns) repeat(s *parallel.Scratch, v []float32) []float32 {
	if c.period == c.cols {
		return v
	}
	all := s.Floats(c.period)
	for n := copy(all, v[:c.cols]); n < len(all); {
		n += copy(all[n:], all[:n])
	}
	return all
}

// total sets dst to the sum of each column's places in joined.
func (c *columns) total(dst, joined []float32) {
	clear(dst[:c.cols])
	simd.Grid{Rows: len(joined) / c.cols, Cols: c.cols, Stride: c.cols}.Sums(joined, dst)
}

// totalParts is total for a joined row from each part, which it overwrites.
func (c *columns) totalParts(dst, partial []float32) {
	simd.Grid{Rows: c.parts - 1, Cols: c.period, Stride: c.period}.Sums(partial[c.period:], partial)
	c.total(dst, partial[:c.period])
}

// ColumnSums sets sums to scale times the column sums of n stacked matrices,
// each len(sums)/n wide.
func ColumnSums(r *parallel.Runner, x, sums []float32, n int, scale float32) {
	if len(sums) == 0 {
		return
	}
	defer r.Release(r.Mark())
	job := summing{columns: newColumns(len(x)/n, len(sums)/n), x: x, n: n, sums: sums}
	if job.parts == 1 {
		job.runs = min(ints.CeilDiv(len(x)+1, taskFloats), n)
		parallel.For(r, job.runs, job)
	} else {
		each := job.parts * job.period
		job.partial = r.Floats(n * each)
		parallel.For(r, n*job.parts, job)
		for i := range n {
			job.totalParts(sums[i*job.cols:], job.partial[i*each:])
		}
	}
	if scale != 1 {
		simd.Affine(sums, sums, scale, 0)
	}
}

// summing has a task for each part of a large matrix, or each run of small ones.
type summing struct {
	columns
	x, sums, partial []float32
	n, runs          int
}

func (j *summing) Do(task int, s *parallel.Scratch) {
	if j.parts > 1 {
		j.add(j.partial[task*j.period:][:j.period], task/j.parts, task%j.parts)
		return
	}
	joined := s.Floats(j.period)
	lo, hi := span(task, j.runs, j.n)
	for i := lo; i < hi; i++ {
		j.add(joined, i, 0)
		j.total(j.sums[i*j.cols:], joined)
	}
}

func (j *summing) add(joined []float32, matrix, part int) {
	clear(joined)
	for at, g := range j.grids(j.span(part)) {
		g.Sums(j.x[matrix*j.size+at:], joined)
	}
}
