package kernel

import (
	"math"
	"sync/atomic"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A Chain is a run of layers that each make a row from a row, as most of a transformer's do.
// It takes some rows at a time through them all, so that what passes between them stays in cache.
type Chain struct {
	Width  int // of the input's rows
	Before RowWork
	Links  []Link
}

// A Link is a filter that [Filter.Chains], and what follows its activation.
type Link struct {
	*Filter
	Epilogue         // with no Add
	After    RowWork // none, or one that quantises and has no Norm
}

// RowWork is the light work between products. Its steps come in the order of the fields, and each may be absent.
type RowWork struct {
	Norm         *LayerNorm
	Scale, Shift []float32 // for each column
	Levels       Levels    // of a result in words, which the columns must fill
}

// A LayerNorm standardises a row, and then has a weight and perhaps a bias for each column.
type LayerNorm struct {
	Weight, Bias []float32
	Eps          float32
}

// Quantizes reports whether w's result is in words.
func (w *RowWork) Quantizes() bool { return w.Levels != Levels{} }

// Empty reports whether w does nothing.
func (w *RowWork) Empty() bool {
	return w.Norm == nil && w.Scale == nil && w.Shift == nil && !w.Quantizes()
}

// stored returns the floats that so many columns of w's result take.
func (w *RowWork) stored(cols int) int {
	if w.Quantizes() {
		return cols / 4
	}
	return cols
}

// Chains reports whether f can be a Link: it makes a row of floats from a row that is ready to multiply.
func (f *Filter) Chains() bool { return f.shape.Pointwise() && !f.dynamic() && f.perWord() == 1 }

// Out returns the width of the result's rows.
func (c *Chain) Out() int {
	if len(c.Links) == 0 {
		return c.Before.stored(c.Width)
	}
	last := &c.Links[len(c.Links)-1]
	return last.After.stored(last.out)
}

// Suits reports whether c gains by one more filter on so many rows. After the first, what it
// reads must be too large for the cache, and yet allow tiles that repay reading the weights.
func (c *Chain) Suits(rows int) bool {
	return len(c.Links) == 0 || len(c.Links) == 1 && rows > 1<<18/c.Out() && c.Out() <= 1024
}

// tiling cuts the rows, at places that change no sum. It cuts a sole filter's channels if that
// leaves threads idle, though each cut repeats the work before it.
func (c *Chain) tiling(rows, threads int) tiling {
	height := max(taskFloats/c.Width, tileRows)
	switch len(c.Links) {
	case 1:
		height = min(max(2*taskFloats/c.Width, fewPixels), 1000)
	case 2:
		height = min(max(4*taskFloats/c.Links[1].in, 4*tileRows), 1000)
	}
	w := work{rows: max(rows/leafRows, 1), cols: 1, parts: ints.CeilDiv(rows, height), each: times(leafRows, MoveWork, c.Width)}
	if len(c.Links) == 1 {
		return c.Links[0].tilingOf(rows, w.parts, threads)
	}
	for _, l := range c.Links {
		one := l.work(w.rows, leafRows, l.in)
		w.each, w.col = w.each+one.each*float64(l.out), w.col+one.col*float64(l.out)
	}
	return tiling{rows, w.divide(threads)}
}

// Cost is that of Run on so many rows.
func (c *Chain) Cost(rows int) Cost {
	tile := rows/c.tiling(rows, 1).parts + 2*tileRows
	const positions = 3 // the floats that an entry in a strip's table takes
	cost := Cost{Work: times(rows, 4*MoveWork, c.Width), Private: times(tile+8, c.Width)}
	for _, l := range c.Links {
		cost = cost.Plus(l.Resized(1, tile).Cost(1)).Plus(Cost{Private: times(tile+8, l.out+blockColumns+positions)})
		cost.Work += times(rows, l.in+4*MoveWork, l.out+vector)
	}
	return cost
}

// Run computes y from the rows of x. The last filter adds add, unless that is nil. Run
// reports whether all that it quantised was a number.
func (c *Chain) Run(r *parallel.Runner, x, y, add []float32) bool {
	j := chaining{c, c.tiling(len(x)/c.Width, r.Threads()), x, y, add, parallel.Held[atomic.Bool](r)}
	parallel.For(r, j.parts*j.splits, j)
	return !j.metNaN.Swap(false)
}

type chaining struct {
	*Chain
	tiling
	x, y, add []float32
	metNaN    *atomic.Bool
}

// blockColumns of a filter's result are held in floats on their way to bytes.
const blockColumns = 256

func (j *chaining) Do(task int, s *parallel.Scratch) {
	lo, hi := j.rows(task / j.splits)
	rows, x := hi-lo, j.x[lo*j.Width:]
	// into returns the memory for the result that the link of that number reads.
	into := func(link, width int) []float32 {
		if link == len(j.Links) {
			return j.y[lo*width:]
		}
		return s.Floats(rows * width)
	}
	if width := j.Before.stored(j.Width); !j.Before.Empty() {
		y := into(0, width)
		j.work(s, &j.Before, nil, Matrix{y, width, 1}, x, rows, 0, j.Width)
		x = y
	}
	for i := range j.Links {
		l := &j.Links[i]
		width, ep := l.After.stored(l.out), l.Epilogue
		y := into(i+1, width)
		left, right := j.columns(task%j.splits, l.out)
		if i == len(j.Links)-1 {
			ep.Add = from(j.add, lo*l.out)
		}
		if l.After.Empty() {
			l.tile(s, x, y, l.out, rows, left, right, ep)
			l.activate(s, y[left:], simd.Grid{Rows: rows, Cols: right - left, Stride: l.out})
		}
		for ; !l.After.Empty() && left < right; left += blockColumns {
			mark, cols := s.Mark(), min(blockColumns, right-left)
			block := s.Floats(left + rows*cols)
			l.tile(s, x, block, cols, rows, left, left+cols, ep)
			j.work(s, &l.After, l.then, Matrix{y[left/4:], width, 1}, block[left:], rows, left, cols)
			s.Release(mark)
		}
		x = y
	}
}

// work does w on the dense matrix x, which has some columns from left, as many rows at a time
// as stay in the first cache. It starts by applying first to x itself, unless that is nil.
func (j *chaining) work(s *parallel.Scratch, w *RowWork, first Activation, y Matrix, x []float32, rows, left, cols int) {
	defer s.Release(s.Mark())
	step := 4 * max(tileFloats/2/cols, 1)
	temp, words, zeros, ones := s.Floats(step*cols), s.Floats(step*cols/4), s.Floats(cols), s.Floats(cols)
	clear(zeros)
	simd.Fill(ones, 1)
	or := func(given, otherwise []float32) []float32 {
		if given == nil {
			return otherwise
		}
		return given[left:]
	}
	for i := 0; i < rows; i += step {
		g := simd.Grid{Rows: min(step, rows-i), Cols: cols, Stride: cols}
		t, out := x[i*cols:][:g.Rows*cols], y.from(i, 0).Data
		to := out
		if w.Quantizes() {
			to = temp
		}
		if first != nil {
			first.Activate(t, s)
		}
		if n := w.Norm; n != nil {
			g.Standardize(to, t, n.Weight, or(n.Bias, zeros), n.Eps)
			t = to[:len(t)]
		}
		if w.Scale != nil || w.Shift != nil {
			g.Normalize(to, t, zeros, or(w.Scale, ones), Epilogue{Bias: or(w.Shift, zeros)})
			t = to[:len(t)]
		}
		if !w.Quantizes() {
			continue
		}
		if math.IsNaN(float64(simd.MaxOf(t))) {
			j.metNaN.Store(true)
		}
		w.Levels.Quantize(simd.Bytes[uint8](words)[:len(t)], t)
		simd.CopyRows(out, y.RowStride, words, cols/4, g.Rows, cols/4)
	}
}
