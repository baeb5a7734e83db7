package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A ConvShape describes a convolution of In channels to Out, in Groups groups.
type ConvShape struct {
	Window
	In, Out, Groups int
	Precision       Precision
	Before          *Prologue // if not nil, it makes the input from x. It has no Gather, and one Scale for all images
}

// packing chooses the method for n images. A kept filter is packed only once.
func (s ConvShape) packing(n int, kept bool) packed {
	s.Groups /= s.merging()
	p := packed{groups: s.Groups, in: s.In / s.Groups, out: s.Out / s.Groups, taps: s.KH * s.KW}
	if p.in == 1 && p.out == 1 && p.groups > 1 {
		p.method = depthwise
	} else if s.suitsWinograd(n, kept) {
		p.method = winograd
	}
	return p
}

func (s *ConvShape) conv(n int, w packed, x, y []float32, ep Epilogue) conv {
	c := conv{sweep: s.sweep(n, s.In, s.Before), w: w, x: x, y: y, ep: ep, pixel: s.Out}
	c.row = c.ow * c.pixel
	c.image = c.oh * c.row
	return c
}

// forward packs w into r's scratch.
func (s *ConvShape) forward(r *parallel.Runner, n int, x, w, y []float32, ep Epilogue) conv {
	p := s.packing(n, false).narrowing(s, n, false)
	p.data = r.Floats(p.size())
	p.fill(r, s.merged(r, w), nil, nil)
	return s.conv(n, p, x, y, ep)
}

// Conv convolves n images x with the filter w into y, finished with ep.
func Conv(r *parallel.Runner, s ConvShape, n int, x, w, y []float32, ep Epilogue) {
	defer r.Release(r.Mark())
	c := s.forward(r, n, x, w, y, ep)
	c.run(r)
}

// ConvMoments is Conv followed by Moments, which sees each part of y while it
// is still in cache.
func ConvMoments(r *parallel.Runner, s ConvShape, n int, x, w, y, mean, variance []float32) {
	defer r.Release(r.Mark())
	c := s.forward(r, n, x, w, y, Epilogue{})
	if c.rows()*c.ow == 0 {
		Moments(r, nil, mean, variance)
		return
	}
	// Sums are gathered by leaves, which follow from the shape, and so let it divide for any threads.
	job := c.work()
	job.parts = min(evenly(job.parts), job.rows)
	job.join(job.parts * min(ints.CeilDiv(manyCores, job.parts), max(c.rows()*c.ow/job.parts/32, 1)))
	if s.Out < joinedRow { // its order would depend on whether rows are whole
		job.panel, job.finest = joinedRow, 0
	}
	c.leaves, c.division, c.moments = job.rows, job.divide(r.Threads()), newMoments(r, job.rows, s.Out)
	parallel.For(r, c.tasks(), c)
	c.moments.combine(r, mean, variance)
}

// conv is a convolution under way. A task is a strip of rows and a run of
// output channels in one group.
type conv struct {
	sweep
	w                 packed
	firstTap          int // of those packed
	x, y              []float32
	image, row, pixel int // strides of y
	ep                Epilogue
	moments           moments // gathered if it has memory
	only              int     // if not 0, the one pass to make, from 1

	tiles    sweep // for winograd
	leaves   int   // runs of rows, or of the tiles' rows, that no task cuts
	division       // of the leaves, and of a group's channels
}

func (c *conv) run(r *parallel.Runner) {
	if c.rows()*c.ow == 0 {
		return
	}
	threads := r.Threads()
	time := c.divide(threads)
	if threads > 2 && c.w.groups == 1 && (c.inSteps(r, threads, time) || c.inPasses(r, threads, time)) {
		return
	}
	parallel.For(r, c.tasks(), *c)
}

// directPositions are the fewest in a strip that repay reading the weights.
const directPositions = 200

func (c *conv) divide(threads int) (time float64) {
	job := c.work()
	c.leaves = job.rows
	c.division, time = job.fastest(threads)
	return time
}

// work describes c to the divider. Its fewest parts are strips that suit the cache.
func (c *conv) work() (w work) {
	rows, depth := &c.sweep, c.KH*c.KW*c.w.in
	switch c.w.method {
	case depthwise:
		staging := times(c.width(), MoveWork/2)
		return work{
			rows: c.rows(), cols: c.w.groups, panel: line,
			parts: c.strips(max(taskFloats/c.w.groups/c.StrideH/c.StrideW, 4*c.ow/c.StrideH)),
			each:  times(c.ow, 2*c.w.taps) + staging*float64(c.StrideH), row: CallWork * float64(c.ow), col: staging * float64(c.height(1)),
		}
	case winograd:
		c.tiles = c.tiled(6)
		rows = &c.tiles
		w = c.w.work(rows.rows(), rows.ow, tilePoints*c.w.in)
		w.parts, w.each, w.row = rows.strips(tilesAtOnce(c.w.in, c.w.out)), w.each+times(rows.ow, transformWork), w.row+times(rows.ow, transformWork, c.w.in)
		if w.finest = 0; c.w.out <= simd.Panel() && rows.rows()*rows.ow >= 16 {
			w.parts = max(w.parts, 2) // which may then fit the first cache
		}
	default:
		w = c.w.work(c.rows(), c.ow, depth)
		w.parts = c.strips(min(max(4*taskWork/(depth*c.w.out), directPositions), 2048))
	}
	if rows.ow == 1 { // see rowUnits
		w.join(w.rows / 2)
	}
	return w
}

func (c *conv) tasks() int {
	if c.w.method == depthwise {
		return c.parts * c.splits
	}
	return c.parts * c.w.groups * c.splits
}

// span returns a part's rows, which for winograd are those of the tiles.
func (c *conv) span(part int) (lo, hi int) {
	first, last := span(part, c.parts, c.leaves)
	return c.leaf(first), c.leaf(last)
}

// leaf returns the row at which a leaf starts.
func (c *conv) leaf(i int) int {
	rows := c.rows()
	if c.w.method == winograd {
		rows = c.tiles.rows()
	}
	lo, _ := span(i, c.leaves, rows)
	return lo
}

func (c *conv) Do(task int, s *parallel.Scratch) {
	each := c.tasks() / c.parts
	part, group := task/each, task%each/c.splits
	left, right := c.columns(task%c.splits, c.w.out)
	lo, hi := c.span(part)
	switch c.w.method {
	case depthwise:
		left, right = c.columns(task%c.splits, c.w.groups)
		st := c.stage(s, c.x, lo, hi, left, right-left, c.w.padding())
		c.depthwise(s, &st, lo, hi, left, right-left)
	case winograd:
		lo, hi = c.winograd(s, part, group, left, right)
	default:
		c.direct(s, lo, hi, group, left, right, c.ahead(part, group, left))
	}
	per := c.w.perWord()
	first, done := (group*c.w.out+left)/per, simd.Grid{Rows: (hi - lo) * c.ow, Cols: (right - left) / per, Stride: c.pixel}
	if c.moments.sums != nil {
		c.gather(s, part, first, done)
	} else if c.w.then != nil {
		c.w.activate(s, c.y[lo*c.row+first:], done)
	}
}

// gather measures each of a part's leaves, in g's columns from first on.
func (c *conv) gather(s *parallel.Scratch, part, first int, g simd.Grid) {
	for leaf, last := span(part, c.parts, c.leaves); leaf < last; leaf++ {
		mark, lo, hi := s.Mark(), c.leaf(leaf), c.leaf(leaf+1)
		if c.w.method == winograd {
			lo, hi = c.rowOf(lo), c.rowOf(hi)
		}
		g.Rows = (hi - lo) * c.ow
		c.moments.gather(s, leaf, first, c.y[lo*c.row+first:], g)
		s.Release(mark)
	}
}

// ahead returns a task's share of the next part's input and result, to be fetched while it multiplies.
// A pointwise filter that stages nothing needs none, as it goes through both in order, unless no cache holds them.
func (c *conv) ahead(part, group, left int) (runs [2][]float32) {
	if left > 0 || c.apart || c.KH == 1 && c.inPlace() && max(len(c.x), len(c.y)) < 8*simd.L2() || part+1 == c.parts {
		return runs
	}
	first, _ := span(part, c.parts, c.rows())
	lo, hi := span(part+1, c.parts, c.rows())
	x, y := c.following(c.x, first, lo), c.y[c.start(lo):min(c.start(hi), len(c.y))] // a phase starts within a row
	if taps := c.KH * c.KW; taps < c.w.taps {                                        // the phases of a strip share its memory
		cut := func(run []float32) []float32 {
			lo, _ := span(c.firstTap, c.w.taps, len(run))
			hi, _ := span(c.firstTap+taps, c.w.taps, len(run))
			return run[lo:hi]
		}
		x, y = cut(x), cut(y)
	}
	return prefetchShare(group, c.w.groups, x, y)
}

// start returns where row r starts in y.
func (c *conv) start(r int) int { return r/c.oh*c.image + r%c.oh*c.row }

// rowsFrom returns where row r starts in y, and how many rows before hi follow
// at the stride of the pixels.
func (c *conv) rowsFrom(r, hi int) (at, rows int) {
	if c.row == c.ow*c.pixel && c.image == c.oh*c.row {
		return r * c.row, hi - r
	}
	return c.start(r), 1
}

func (c *conv) direct(s *parallel.Scratch, lo, hi, group, left, right int, ahead [2][]float32) {
	st := c.stage(s, c.x, lo, hi, group*c.w.in, c.w.in, c.w.padding())
	c.products(s, &st, lo, hi, group, left, right, ahead)
}

// passes returns the columns of taps in a strip whose pixels are so far apart, and the terms in each.
// A long sum is cut into passes of so many taps and terms, whose panels fit the first cache.
func (c *conv) passes(pixel int) (cols, terms, tapStep, termStep int) {
	// Taps that are side by side in memory count as one, which is what makes a
	// first layer with three channels worth a vector loop.
	if cols, terms = c.KW, c.w.in; c.DilationW*pixel == c.w.in {
		cols, terms = 1, c.KW*c.w.in
	}
	if c.rows()*c.ow <= fewRows || !c.w.rounds() || c.w.sole {
		return cols, terms, c.w.taps, terms // each weight is used about once, or the sums cannot be stored
	}
	if tapStep = simd.Depth() * 3 / 2 / terms; tapStep > 1 {
		return cols, terms, tapStep, terms
	}
	return cols, terms, 1, passDepth(terms, simd.Depth())
}

// products is direct, given the strip.
func (c *conv) products(s *parallel.Scratch, st *strip, lo, hi, group, left, right int, ahead [2][]float32) {
	positions := c.positions(s, st)
	cols, terms, tapStep, termStep := c.passes(st.pixel)
	taps := c.w.repeated(s, c.taps(s, st, cols))

	col := (group*c.w.out + left) / c.w.perWord()
	at, rows := c.rowsFrom(lo, hi)
	p := c.w.product(group, left, right, shifted(c.ep, at+col, col))
	p.M, p.Rows, p.C, p.LDC = len(positions), positions, c.y[at+col:], c.pixel
	if rows < hi-lo { // a row at a time would not fill the tiles, so the sums are made side by side
		if p.C, p.LDC = s.Floats(p.M*p.N), p.N; p.Add != nil {
			p.Add = c.gatherRows(p.C, c.ep.Add[col:], lo, hi, p.N)
		}
		defer c.scatterRows(c.y[col:], p.C, lo, hi, p.N)
	}
	if c.w.sole {
		c.soleRows(p, st.data[taps[0]:], terms)
		return
	}
	if streams := simd.SoleSums(); c.rows()*c.ow == 1 && len(taps) == 1 && c.w.streams(terms) {
		p.K, p.StepA, p.Taps, p.Interleaved = streams, terms/streams, s.Ints(terms/streams), true
		for i := range p.Taps {
			p.Taps[i] = taps[0] + i
		}
		p.A, p.FirstRow = st.data, c.firstTap*c.w.tapRows()
		p.Run()
		return
	}
	ep, pass := p.Finish, 0
	for t := 0; t < len(taps); t += tapStep {
		p.Taps = taps[t:min(t+tapStep, len(taps))]
		for k := 0; k < terms; k += termStep {
			p.K, p.A, p.FirstRow = min(termStep, terms-k), st.data[k:], c.firstTap*c.w.tapRows()+t*terms+k
			p.Finish = staged(ep, p.C, t+k == 0, t+tapStep >= len(taps) && k+p.K == terms)
			if pass++; c.only == pass {
				p.Finish = ep
			} else if c.only > 0 {
				continue
			}
			p.Prefetch, ahead = ahead, [2][]float32{}
			c.w.multiply(s, group, &p)
		}
	}
}

// depthwise computes count channels from left, which are those that st holds.
func (c *conv) depthwise(s *parallel.Scratch, st *strip, lo, hi, left, count int) {
	wide, m := c.sweep, c.w.abreast()
	if c.StrideW > 1 || c.ow%m != 0 {
		m = 1
	}
	wide.ow, wide.StrideW = c.ow/m, c.StrideW*m // so many pixels count as one
	positions := wide.positions(s, st)
	stencil := simd.Stencil{Channels: m * count, X: st.data, Taps: c.w.repeated(s, c.taps(s, st, c.KW)), LDY: m * c.pixel}
	for r := lo; r < hi; {
		at, rows := c.rowsFrom(r, hi)
		stencil.Rows, stencil.Y = positions[(r-lo)*wide.ow:][:rows*wide.ow], c.y[at+left:]
		if q := c.w.ints; q != nil {
			stencil.WeighBytes(c.w.data[4*left:], c.w.columns(), q.from(4*left), q.clamp)
		} else {
			stencil.Weigh(c.w.data[c.firstTap*c.channels+left:], c.channels, shifted(c.ep, at+left, left))
		}
		r += rows
	}
}
