package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// Feeds reports whether f and next are worth running as a pair: a 1×1
// convolution and a depthwise one that reads it, as in an inverted residual block; or a stem
// that leads next. That keeps a large result in cache, and spares many threads a loop.
func (f *Filter) Feeds(next *Filter) bool {
	inverted := f.shape.Pointwise() && next.method == depthwise && f.shape.W > fewRows
	return inverted && (f.ints == nil) == (next.ints == nil) && !f.dynamic() && !next.dynamic() || f.leads(next)
}

// Pools reports whether the pair of f and next, with no Add, can pool squares of that side.
func (f *Filter) Pools(next *Filter, side int) bool {
	oh, ow := next.shape.Window.Out()
	return f.shape.Pointwise() && f.ints == nil && side <= 4 && oh%side == 0 && ow%side == 0
}

// ConvPair is f.Conv with first, which has no Add, and then next.Conv with
// second. f must feed next. The result between them is made a strip at a time,
// straight into the padded form that next reads, and never leaves the cache. Nor does next's
// result if pool is over 1: y then gets the largest of each square of that side.
func (f *Filter) ConvPair(r *parallel.Runner, next *Filter, pool, n int, x, y []float32, first, second Epilogue) {
	if !f.shape.Pointwise() {
		p := f.stem(next, n, r.Threads(), x, y, first, second)
		parallel.For(r, p.parts, p)
		return
	}
	p := f.pair(next, pool, n, r.Threads(), x, y, first, second)
	parallel.For(r, p.parts*p.splits, p)
}

func (f *Filter) pair(next *Filter, pool, n, threads int, x, y []float32, first, second Epilogue) pair {
	p := pair{conv: next.shape.conv(n, next.packed, x, y, second), front: f.packed, frontEp: first, pool: pool}
	w := p.after(&f.packed)
	if w.panel, w.finest = max(simd.Panel(), 32), line; f.ints != nil {
		w.panel, w.finest = simd.Padded(w.panel/4), 0
	}
	// Rows that two strips share are computed twice, so strips are tall and narrow.
	w.parts, w.splits = p.strips(max(2048/(p.StrideH*p.StrideW), 8*p.ow)), ints.CeilDiv(p.channels, w.panel)
	if times(p.H, p.W, p.channels) < 1<<17 { // an image fits the cache, and a wider product fetches ahead
		w.splits = int(min(float64(w.splits), 1+p.stripSize(w.parts, p.channels)/(1<<16)))
	}
	w.wait, w.thin = times(tileRows, f.in, f.perWord()), thinColumns
	w.join(p.rows() / pool)
	p.division = w.divide(threads)
	return p
}

// after is c.work when each task computes its own input with front.
func (c *conv) after(front *packed) work {
	w, row := c.work(), times(c.W, front.taps, front.in, front.perWord())
	if c.w.method != depthwise {
		row *= float64(c.w.in) / float64(c.w.out)
	}
	w.each, w.row, w.col = w.each+row*float64(c.StrideH), 4*row*float64(c.StrideH), w.col+row*float64(max(c.height(1)-c.StrideH, 0))
	return w
}

var firstTap = []int{0}

type pair struct {
	conv    // the depthwise one, but x is the front's input
	front   packed
	frontEp Epilogue
	pool    int
}

// shortRows reports whether a row would not fill the tiles, so that the front makes a strip's all at once.
// Rows of one pixel stay apart: see rowUnits.
func (p *pair) shortRows() bool { return 1 < p.W && p.W < 4*fewRows }

func (p *pair) Do(task int, s *parallel.Scratch) {
	lo, hi := spanOf(task/p.splits, p.parts, p.rows(), p.pool)
	if lo == hi {
		return
	}
	left, right := p.columns(task%p.splits, p.channels)
	count, in := right-left, p.front.in
	per := p.front.perWord()
	product := p.front.product(0, per*left, per*(left+count), shifted(p.frontEp, 0, left))
	product.K, product.LDA, product.LDC, product.Taps = in, in, count, p.front.repeated(s, firstTap)
	front := func(dst []float32, pixel, pixels int) {
		product.M, product.A, product.C = pixels, p.x[pixel*in:], dst
		p.front.multiply(s, 0, &product)
		p.front.activate(s, dst, simd.Grid{Rows: pixels, Cols: count, Stride: count})
	}
	var st strip
	if p.shortRows() {
		top, bottom := p.under(lo, hi)
		all := s.Floats((bottom - top) * p.W * count)
		front(all, top*p.W, (bottom-top)*p.W)
		st = p.build(s, lo, hi, count, p.w.padding(), func(dst []float32, pixel, _ int) { copy(dst, all[(pixel-top*p.W)*count:]) })
	} else {
		st = p.build(s, lo, hi, count, p.w.padding(), front)
	}
	if p.pool > 1 {
		p.pooled(s, st, lo, hi, left, count)
		return
	}
	p.depthwise(s, &st, lo, hi, left, count)
	p.w.activate(s, p.y[lo*p.row+left:], simd.Grid{Rows: (hi - lo) * p.ow, Cols: count, Stride: p.pixel})
}

// pooled finishes a strip one row of squares at a time.
func (p *pair) pooled(s *parallel.Scratch, st strip, lo, hi, left, count int) {
	band, starts := p.conv, st.starts
	band.pixel, band.row, band.image = count, p.ow*count, p.oh*p.ow*count
	band.y = s.Floats(left + p.pool*band.row)
	squares := Window{H: p.pool, W: p.ow, KH: p.pool, KW: p.pool, StrideH: p.pool, StrideW: p.pool, DilationH: 1, DilationW: 1}.sweep(1, count, nil)
	sums := squares.stage(s, band.y[left:], 0, 1, 0, count, 0)
	largest := simd.Stencil{Channels: count, X: sums.data, Rows: squares.positions(s, &sums), Taps: squares.taps(s, &sums, p.pool), LDY: p.pixel}
	for r := lo; r < hi; r += p.pool {
		mark := s.Mark()
		st.starts = starts[r-lo:][:p.pool]
		band.depthwise(s, &st, 0, p.pool, left, count)
		p.w.activate(s, sums.data, simd.Grid{Rows: p.pool * p.ow, Cols: count, Stride: count})
		largest.Y = p.y[r/p.pool*squares.ow*p.pixel+left:]
		largest.Max()
		s.Release(mark)
	}
}
