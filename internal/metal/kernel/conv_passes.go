package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// passing is a direct convolution of few pixels and many weights, on many threads. Tasks that cut
// only the rows would each read a whole panel for a few of them. Here a task makes one pass of the
// sum. A second loop adds the passes in their order, which gives the same bits.
type passing struct {
	conv
	count   int
	partial []float32 // a result for each pass
}

// inPasses runs c that way if it is faster than the time given, and reports whether it did.
func (c *conv) inPasses(r *parallel.Runner, threads int, time float64) bool {
	cols, terms, tapStep, termStep := c.passes(c.w.in)
	count, size := ints.CeilDiv(c.KH*cols, tapStep)*ints.CeilDiv(terms, termStep), c.rows()*c.row
	if c.w.method != direct || c.w.ints != nil || count == 1 || c.ow == 1 || times(count, size) > sharedFloats {
		return false
	}
	w := c.w.work(c.rows(), c.ow, c.w.taps*c.w.in/count)
	w.copies = count
	d, multiplying := w.fastest(threads)
	sums, adding := work{rows: c.rows() * c.ow, cols: 1, each: times(count, c.pixel, MoveWork)}.fastest(threads)
	if multiplying+adding >= time {
		return false
	}
	defer r.Release(r.Mark())
	job := passing{*c, count, r.Floats(count * size)}
	job.division = d
	parallel.For(r, count*d.parts*d.splits, job)
	job.division = sums
	parallel.For(r, sums.parts, addingPasses(job))
	return true
}

func (p *passing) Do(task int, s *parallel.Scratch) {
	c, pass := p.conv, task/p.parts%p.count
	c.only, c.y, c.ep.Clamp.On = pass+1, p.partial[pass*len(p.partial)/p.count:], false
	if pass > 0 {
		c.ep = Epilogue{}
	}
	lo, hi := span(task%p.parts, p.parts, p.rows())
	left, right := p.columns(task/p.parts/p.count, p.w.out)
	c.direct(s, lo, hi, 0, left, right, [2][]float32{})
}

type addingPasses passing

func (p *addingPasses) Do(part int, s *parallel.Scratch) {
	lo, hi := span(part, p.parts, p.rows()*p.ow)
	size, sums := len(p.partial)/p.count, p.partial[lo*p.pixel:hi*p.pixel]
	for pass := 1; pass < p.count; pass++ {
		simd.Add(sums, sums, p.partial[pass*size+lo*p.pixel:][:len(sums)])
	}
	finish(p.y[lo*p.pixel:], sums, Epilogue{Clamp: p.ep.Clamp})
	p.w.activate(s, p.y[lo*p.pixel:], simd.Grid{Rows: hi - lo, Cols: p.pixel, Stride: p.pixel})
}
