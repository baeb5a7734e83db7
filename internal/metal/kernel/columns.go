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
	if c.parts > 8 { // so much repays many threads
		c.parts = min(size/max(taskFloats/2, 16*c.period), manyCores)
	}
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
	repeat(all, copy(all, v[:c.cols]))
	return all
}

// total sets dst to the sum of each column's places in joined.
func (c *columns) total(dst, joined []float32) {
	clear(dst[:c.cols])
	simd.Grid{Rows: len(joined) / c.cols, Cols: c.cols, Stride: c.cols}.Sums(joined, dst)
}

// fold is total into the start of joined. A part's own thread does that, so that few cache lines change cores.
func (c *columns) fold(joined []float32) {
	simd.Grid{Rows: c.period/c.cols - 1, Cols: c.cols, Stride: c.cols}.Sums(joined[c.cols:], joined)
}

// totalParts sets dst to the sum of the parts' folded rows.
func (c *columns) totalParts(dst, partial []float32) {
	clear(dst[:c.cols])
	simd.Grid{Rows: c.parts, Cols: c.cols, Stride: c.period}.Sums(partial, dst)
}

// shortColumns are summed whole, if their rows are wide enough to share among threads.
const shortColumns = 256

// ColumnSums sets sums to scale times the column sums of n stacked matrices,
// each len(sums)/n wide. A [parallel.Script] can stand for it.
func ColumnSums(r *parallel.Runner, x, sums []float32, n int, scale float32) {
	if len(sums) == 0 {
		return
	}
	defer r.Release(r.Mark())
	job := summing{columns: newColumns(len(x)/n, len(sums)/n), x: x, n: n, sums: sums, scale: scale}
	rows := job.size / job.cols
	w := work{rows: n, cols: job.cols, parts: ints.CeilDiv(len(x), 4*taskFloats), panel: job.cols, each: times(rows, MoveWork), row: CallWork}
	if job.period == job.cols && rows <= shortColumns {
		job.parts, w.panel = 1, 4*line
	}
	if job.parts > 1 {
		job.partial = r.Floats(n * job.parts * job.period)
		parallel.For(r, n*job.parts, summingParts(job))
		w.each = times(job.parts, MoveWork)
	}
	job.runs = w.divide(r.Threads())
	parallel.For(r, job.runs.parts*job.runs.splits, job)
}

// summing has a task for some columns of a run of matrices. It starts from their parts' sums, if there are any.
type summing struct {
	columns
	x, sums, partial []float32
	n                int
	scale            float32
	runs             division
}

func (j *summing) Do(task int, s *parallel.Scratch) {
	left, right := j.runs.columns(task%j.runs.splits, j.cols)
	joined := s.Floats(j.period)
	for i, end := span(task/j.runs.splits, j.runs.parts, j.n); i < end; i++ {
		sums := j.sums[i*j.cols:][left:right]
		switch {
		case j.parts > 1:
			j.totalParts(sums, j.partial[i*j.parts*j.period:])
		case j.period > j.cols:
			j.add(joined, i, 0)
			j.total(sums, joined)
		default: // only this case has its columns split
			clear(sums)
			simd.Grid{Rows: j.size / j.cols, Cols: len(sums), Stride: j.cols}.Sums(j.x[min(i*j.size+left, len(j.x)):], sums)
		}
		if j.scale != 1 {
			simd.Affine(sums, sums, j.scale, 0)
		}
	}
}

func (j *summing) add(joined []float32, matrix, part int) {
	clear(joined)
	for at, g := range j.grids(j.span(part)) {
		g.Sums(j.x[matrix*j.size+at:], joined)
	}
}

// summingParts has a task for each part of each large matrix.
type summingParts summing

func (j *summingParts) Do(task int, _ *parallel.Scratch) {
	joined := j.partial[task*j.period:][:j.period]
	(*summing)(j).add(joined, task/j.parts, task%j.parts)
	j.fold(joined)
}
