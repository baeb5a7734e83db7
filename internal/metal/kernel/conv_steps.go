package kernel

import (
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// steps is Winograd's method as three loops, for more threads than there are strips. Thin
// strips would each read all the weights for a few tiles. Here a task multiplies all the tiles
// at some of the 36 points, so each weight is read once. The sums are the same.
type steps struct {
	conv
	in, out points
	runs    int // of tiles at each point
	step    int
}

// The steps.
const (
	transformingInput = iota
	multiplying
	transformingOutput
)

// inSteps runs c that way if it is faster than the time given, and reports whether it did.
func (c *conv) inSteps(r *parallel.Runner, threads int, time float64) bool {
	rows, tiles := c.tiles.rows(), c.tiles.rows()*c.tiles.ow
	if c.w.method != winograd || times(tilePoints, tiles, c.w.in+c.w.out) > sharedFloats {
		return false
	}
	if c.w.size() <= simd.L2() { // each strip's thread would have to fetch them all the same
		time += times(MoveWork/2, c.w.size()/c.splits)
	}
	job := steps{conv: *c, runs: max(tiles/(2*tileRows), 1)}
	// A transform by itself also waits for its operand.
	transform := func(cols int) work {
		return work{rows: rows, cols: cols, panel: line, each: times(c.tiles.ow, 2*transformWork), row: 4 * CallWork}
	}
	var divisions [3]division
	for i, w := range [...]work{transform(c.w.in), c.w.work(tilePoints*job.runs, tiles/job.runs, c.w.in), transform(c.w.out)} {
		if i == multiplying { // its rows have weights of their own
			w.each, w.row, w.col, w.wait = w.each+w.col/float64(job.runs), w.row/2, 0, 0
		}
		var took float64
		divisions[i], took = w.fastest(threads)
		time -= took
	}
	if time <= 0 {
		return false
	}
	defer r.Release(r.Mark())
	job.in, job.out = newPoints(&r.Scratch, tiles, c.w.in), newPoints(&r.Scratch, tiles, c.w.out)
	for job.step, job.division = range divisions {
		parallel.For(r, job.parts*job.splits, job)
	}
	return true
}

func (j *steps) Do(task int, s *parallel.Scratch) {
	part, split := task/j.splits, task%j.splits
	left, right := j.columns(split, j.w.out)
	lo, hi := span(part, j.parts, j.tiles.rows())
	switch j.step {
	case transformingInput:
		left, right = j.columns(split, j.w.in)
		j.tiles.transform(s, simd.Input, j.in.at(lo*j.tiles.ow, left), j.x, 0, lo, hi, left, right-left)
	case multiplying:
		for i, end := span(part, j.parts, tilePoints*j.runs); i < end; i++ {
			j.multiply(s, i/j.runs, i%j.runs, left, right)
		}
	case transformingOutput:
		j.finishTiles(j.out.at(lo*j.tiles.ow, left), lo, hi, left, right-left, s.Floats(simd.TransformTemp))
		lo, hi = j.rowOf(lo), j.rowOf(hi)
		j.w.activate(s, j.y[lo*j.row+left:], simd.Grid{Rows: (hi - lo) * j.ow, Cols: right - left, Stride: j.pixel})
	}
}

// multiply makes some columns of a run of tiles at one point.
func (j *steps) multiply(s *parallel.Scratch, point, run, left, right int) {
	defer s.Release(s.Mark())
	lo, hi := rowSpan(run, j.runs, j.tiles.rows()*j.tiles.ow, tileRows)
	p := j.w.product(0, left, left+simd.Padded(right-left), Epilogue{})
	p.M, p.K, p.FirstRow = hi-lo, j.w.in, point*j.w.tapRows()
	p.A, p.LDA = j.in.at(lo, 0).data[point*j.in.point:], j.in.tile
	p.C, p.LDC = j.out.at(lo, left).data[point*j.out.point:], j.out.tile
	if j.w.narrow {
		narrowGathered(s, &p, &simd.Source{Data: p.A, Height: p.M, Width: p.K, Stride: p.LDA, Weights: j.w.weights(0)})
	}
	p.Run()
}
