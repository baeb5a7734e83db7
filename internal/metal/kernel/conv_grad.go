package kernel

import (
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// JoinsGrads reports whether a ConvGrad can take n images. Those are the layers whose transforms and
// passes over memory cost as much as their products, and whose filter one task can hold.
func (s ConvShape) JoinsGrads(n int) bool {
	return s.Groups == 1 && max(s.In, s.Out) <= tileColumns && s.suitsWinograd(n, false)
}

// A ConvGrad is ConvFilterGrad and ConvInputGrad in one loop, which transforms DY once for both. It also
// takes a pass from each batch norm beside the convolution, and makes it while its operands are in cache.
type ConvGrad struct {
	X, W, DY, DX, DW []float32
	AddX, AddW       bool // to what DX and DW hold
	// After, if it has a DX, is the norm of the result. That stands for DY, and may be left unwritten.
	After NormGrad
	// Before, if it has Sums, is the norm that made the input, of which DX is then the whole gradient.
	Before NormSums
}

// NormSums is the first pass of a NormGrad.
type NormSums struct {
	X, Mean []float32
	Clamp   Clamp
	Sums    []float32 // two for each channel
}

// Run computes the gradients of n images.
func (c ConvGrad) Run(r *parallel.Runner, s ConvShape, n int) {
	defer r.Release(r.Mark())
	j, dy := parallel.Held[joint](r), c.DY
	defer func() { *j = joint{} }()
	if c.After.DX != nil {
		j.after, dy = c.After.begin(r), c.After.DX
	}
	g := s.filterGrad(n, c.X, dy, c.DW, c.AddW)
	g.divide()
	g.refine(r.Threads())
	back := s.phases(r, n, dy, c.W, c.DX, adding(c.DX, c.AddX))
	defer clear(back)
	j.conv, j.parts, j.pieces = back[0], g.parts, g.pieces
	j.tiles = j.tiled(6)
	if c.Before.Sums != nil {
		j.cuts = max(min(manyCores/g.parts, j.tiles.rows()/g.pieces), 1)
		j.before = c.Before.pass(r, s.Before, c.X, c.DX[:n*s.H*s.W*s.In], g.parts*j.cuts)
	}

	if g.blocks() == 1 {
		g.joint = j
		g.run(r)
	} else { // there are threads for more tasks, and separate loops give the same bits
		if c.After.DX != nil {
			parallel.For(r, j.after.parts, j.after)
		}
		g.run(r)
		back.run(r)
		if c.Before.Sums != nil {
			parallel.For(r, j.before.parts, summingPieces{j})
		}
	}
	if sums := c.Before.Sums; sums != nil {
		j.before.totalParts(sums[:s.In], j.before.sums)
		j.before.totalParts(sums[s.In:], j.before.dots)
	}
}

// pass returns the sums over dx in so many parts. The norm's result is y, unless staging makes it.
func (b *NormSums) pass(r *parallel.Runner, staging *Prologue, y, dx []float32, parts int) gradSums {
	c, s := newColumns(len(dx), len(b.Mean)), &r.Scratch
	c.parts = parts
	j := gradSums{c, simd.Gating{Bounds: b.Clamp}, b.X, y, dx, c.repeat(s, b.Mean), r.Floats(parts * c.period), r.Floats(parts * c.period)}
	if staging != nil {
		j.y, j.gate.Scale, j.gate.Bias = nil, c.repeat(s, staging.Scale), c.repeat(s, staging.Shift)
	}
	return j
}

// A joint is what a ConvGrad adds to each piece of the filter's gradient.
type joint struct {
	conv          // the input's gradient
	parts, pieces int
	cuts          int // of each part and piece, for the sums of the norm before
	after         normalizingGrad
	before        gradSums
}

// piece adds to the filter's sums with p, and makes the rows of dx under the same tiles.
func (j *joint) piece(s *parallel.Scratch, p *simd.Product, x, dy *factor, part, piece int) {
	lo, hi := span(piece, j.pieces, j.tiles.rows())
	tiles := (hi - lo) * j.tiles.ow
	floats := j.inputPoints(s, hi-lo, j.w.out)
	floats.clearSpare(j.w.in)

	// The first product fetches what this piece's result needs, and the second what the next piece starts with.
	first, last := j.rowOf(lo)*j.row, j.rowOf(hi)*j.row
	soon, next := [2][]float32{x.following(x.images, lo, hi), j.y[first:last]}, [2][]float32{dy.following(j.x, lo, hi)}
	if j.before.y != nil {
		soon[0] = j.before.x[first:last]
	}

	mark := s.Mark()
	images, top := j.x, 0
	if j.after.dx != nil {
		var bottom int
		top, bottom = j.tiles.under(lo, hi)
		images, next[1] = s.Floats((bottom-top)*j.W*j.channels), dy.following(j.after.dy, lo, hi)
		j.after.store(images, top*j.W*j.channels)
	}
	j.tiles.transform(s, simd.Input, floats, images, top, lo, hi, 0, j.w.in)
	s.Release(mark)

	right := floats
	if x.narrow {
		right = newPoints(s, narrowRows(tiles), j.w.in)
		floats.narrowColumns(right, tiles, j.w.in, nil)
	}
	p.Prefetch = prefetchShare(0, 1, soon[:]...)
	multiplyFactors(p, x.piece(s, piece, 0, j.w.out), right)
	s.Release(mark)

	j.multiplyTiles(s, floats, lo, hi, 0, 0, j.w.out, prefetchShare(0, 1, next[:]...))
	if j.before.sums != nil {
		first, last := span(part, j.parts, j.pieces)
		for i := range j.cuts {
			j.sum(part, (piece-first)*j.cuts+i, first, last-first)
		}
	}
}

// sum makes the first pass of the norm before, on one cut of a part that has so many pieces from first on.
// So many consecutive cuts share a row of sums.
func (j *joint) sum(part, cut, first, pieces int) {
	lo, hi := span(first*j.cuts+cut, j.pieces*j.cuts, j.tiles.rows())
	j.before.add(part*j.cuts+cut/pieces, j.rowOf(lo)*j.row, j.rowOf(hi)*j.row, cut%pieces == 0, cut%pieces == pieces-1)
}

// summingPieces has a task for each row of sums.
type summingPieces struct{ *joint }

func (j *summingPieces) Do(row int, _ *parallel.Scratch) {
	first, last := span(row/j.cuts, j.parts, j.pieces)
	for i := range last - first {
		j.sum(row/j.cuts, row%j.cuts*(last-first)+i, first, last-first)
	}
}
