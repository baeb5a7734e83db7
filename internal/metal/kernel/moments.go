package kernel

import (
	"math"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// Moments sets the mean and the biased variance of each column of x.
func Moments(r *parallel.Runner, x, mean, variance []float32) {
	if len(x) == 0 {
		simd.Fill(mean, float32(math.NaN()))
		copy(variance, mean)
		return
	}
	defer r.Release(r.Mark())
	rows := len(x) / len(mean)
	job := measuring{newMoments(r, ints.CeilDiv(rows, max(taskFloats/len(mean), 128)), len(mean)), x}
	parallel.For(r, len(job.counts), job)
	job.combine(r, mean, variance)
}

type measuring struct {
	moments
	x []float32
}

func (m *measuring) Do(part int, s *parallel.Scratch) {
	lo, hi := span(part, len(m.counts), len(m.x)/m.cols)
	m.gather(s, part, 0, m.x[lo*m.cols:], simd.Grid{Rows: hi - lo, Cols: m.cols, Stride: m.cols})
}

// moments holds each part's sums and sums of squares. They are taken about the
// mean of a few of its rows, so one pass loses nothing to a large mean.
type moments struct {
	cols                   int
	counts                 []int
	centres, sums, squares []float32 // parts×cols
}

func newMoments(r *parallel.Runner, parts, cols int) moments {
	n := parts * cols
	return moments{cols, r.Ints(parts), r.Floats(n), r.Floats(n), r.Floats(n)}
}

// gather measures a part's columns from first on, which are the matrix x.
func (m *moments) gather(s *parallel.Scratch, part, first int, x []float32, g simd.Grid) {
	if first == 0 {
		m.counts[part] = g.Rows
	}
	at := part*m.cols + first
	centre := m.centres[at:][:g.Cols]
	sample := simd.Grid{Rows: min(g.Rows, 8), Cols: g.Cols}
	sample.Stride = (g.Rows - 1) / max(sample.Rows-1, 1) * g.Stride
	clear(centre)
	sample.Sums(x, centre)
	simd.Affine(centre, centre, 1/float32(sample.Rows), 0)
	c := columns{cols: g.Cols, period: g.Cols}
	if g.Stride == g.Cols {
		c = newColumns(g.Rows*g.Cols, g.Cols)
		c.parts = 1
	}
	sums, squares := s.Floats(c.period), s.Floats(c.period)
	clear(sums)
	clear(squares)
	if c.period == g.Cols {
		g.Moments(x, centre, sums, squares)
	} else {
		centre = c.repeat(s, centre)
		for at, g := range c.grids(0, c.size) {
			g.Moments(x[at:], centre, sums, squares)
		}
	}
	c.total(m.sums[at:], sums)
	c.total(m.squares[at:], squares)
}

// combine moves every part's sums to the first part's centre, in float64.
func (m *moments) combine(r *parallel.Runner, mean, variance []float32) {
	const scalar = 128 // multiply-adds that a part's column takes as long as
	d := work{rows: 1, cols: m.cols, panel: line / 4, each: times(scalar, len(m.counts))}.divide(r.Threads())
	parallel.For(r, d.splits, combining{*m, d, mean, variance})
}

type combining struct {
	moments
	division
	mean, variance []float32
}

func (m *combining) Do(split int, _ *parallel.Scratch) {
	const width = 64
	for left, right := m.columns(split, m.cols); left < right; left += width {
		var sum, square [width]float64
		origin, rows := m.centres[left:min(left+width, right)], 0.0
		for part, count := range m.counts {
			n, at := float64(count), part*m.cols+left
			rows += n
			for c, o := range origin {
				shift, s := float64(m.centres[at+c])-float64(o), float64(m.sums[at+c])
				sum[c] += s + n*shift
				square[c] += float64(m.squares[at+c]) + shift*(2*s+n*shift)
			}
		}
		for c, o := range origin {
			d := sum[c] / rows
			m.mean[left+c], m.variance[left+c] = float32(float64(o)+d), float32(max(square[c]/rows-d*d, 0))
		}
	}
}

// WholeMoments turns the moments of this process's so many rows into those of the whole group's.
func WholeMoments(s *parallel.Scratch, g Group, rows int, mean, variance []float32) Whole {
	defer s.Release(s.Mark())
	n, sums := float32(rows), s.Floats(len(mean)+1)
	means := sums[1:]
	sums[0] = n
	simd.Affine(means, mean, n, 0)
	g.Sum(sums)
	simd.Affine(means, means, 1/sums[0], 0)
	// The squares are taken about the whole mean, so nothing cancels.
	simd.Sub(mean, mean, means)
	simd.Mul(mean, mean, mean)
	simd.Add(variance, variance, mean)
	simd.Affine(variance, variance, n/sums[0], 0)
	g.Sum(variance)
	copy(mean, means)
	return Whole{g, sums[0]}
}
