package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// winograd sums the transformed gradient over a part's tiles, and transforms it back once.
func (g *filterGrad) winograd(s *parallel.Scratch, b gradBlock) {
	left, right := g.factors()
	sums := newPoints(s, b.ins, b.outs)
	first, last := span(b.part, g.parts, g.pieces)
	for piece := first; piece < last; piece++ {
		mark := s.Mark()
		lo, hi := span(piece, g.pieces, left.rows())
		p := simd.Product{
			M: b.ins, N: simd.Padded(b.outs), K: (hi - lo) * left.ow, Alpha: 1, LDA: 1, C: sums.data, LDC: sums.tile,
			Batch: tilePoints, BatchC: sums.point, Finish: staged(Epilogue{}, sums.data, piece == first, true),
		}
		if g.narrow {
			p.Format, p.K = simd.Int16, simd.Pairs(p.K)
		}
		if g.joint != nil {
			g.joint.piece(s, &p, &left, &right, b.part, piece)
			s.Release(mark)
			continue
		}
		x, dy := left.piece(s, piece, b.in, b.ins), right.piece(s, piece, b.out, b.outs)
		if g.shared != nil { // a point ahead of the sums
			p.Prefetch = [2][]float32{x.data[x.point : tilePoints*x.point-x.tile+b.ins], dy.data[dy.point : tilePoints*dy.point-dy.tile+b.outs]}
		} else if g.blocks() == 1 {
			p.Prefetch = prefetchShare(0, 1, left.following(g.x, lo, hi), right.following(g.dy, lo, hi))
		}
		multiplyFactors(&p, x, dy)
		s.Release(mark)
	}
	dst := simd.Tiles{Data: b.sums, Next: 9 * b.stride, Row: 3 * b.stride, Col: b.stride}
	simd.FilterGrad.Apply(dst, sums.from(0), b.ins, b.outs, s.Floats(simd.TransformTemp))
}

func multiplyFactors(p *simd.Product, x, dy points) {
	p.A, p.StepA, p.BatchA, p.B, p.LDB, p.BatchB = x.data, x.tile, x.point, dy.data, dy.tile, dy.point/dy.tile
	p.Run()
}

// A factor is the tiles of x or of dy. They are transformed a piece and a block of channels at a time.
type factor struct {
	sweep
	by            simd.Transform
	images        []float32
	group, pieces int // channels in a group
	narrow        bool
	shared        []float32 // every piece of every block, if not nil
}

// factors cuts x into tiles, and gives each the part of dy that it meets. So dy is transformed
// as the input's gradient needs it, and no pixel of x is normalised twice.
func (g *filterGrad) factors() (x, dy factor) {
	outputs := sweep{Window{H: g.oh, W: g.ow, DilationH: 1, DilationW: 1, PadTop: 2 - g.PadTop, PadLeft: 2 - g.PadLeft}, g.n, g.H, g.W, g.groups * g.out, nil}
	x = factor{g.inputTiles(), simd.Factor, g.x, g.in, g.pieces, g.narrow, g.shared}
	return x, factor{outputs.tiled(6), simd.Input, g.dy, g.out, g.pieces, g.narrow, from(g.shared, x.size())}
}

func (g *filterGrad) inputTiles() sweep {
	return sweep{Window{H: g.H, W: g.W, DilationH: 1, DilationW: 1}, g.n, g.H, g.W, g.channels, g.before}.tiled(tileSide)
}

func (f *factor) blocks() int { return f.channels / f.group * ints.CeilDiv(f.group, tileColumns) }

// slot returns the strides of a shared piece.
func (f *factor) slot() points {
	rows := ints.CeilDiv(f.rows(), f.pieces) * f.ow
	if f.narrow {
		rows = narrowRows(rows)
	}
	return layPoints(rows, min(f.group, tileColumns))
}

func (f *factor) size() int { return f.blocks() * f.pieces * tilePoints * f.slot().point }

// piece returns one of count channels, which are within a block.
func (f *factor) piece(s *parallel.Scratch, piece, channel, count int) points {
	if f.shared == nil {
		return f.make(s, points{}, piece, channel, count)
	}
	p, block := f.slot(), channel/f.group*ints.CeilDiv(f.group, tileColumns)+channel%f.group/tileColumns
	p.data = f.shared[(block*f.pieces+piece)*tilePoints*p.point:]
	return p.at(0, channel%f.group%tileColumns)
}

// make transforms a piece into dst, or into s if dst has no data.
func (f *factor) make(s *parallel.Scratch, dst points, piece, channel, count int) points {
	lo, hi := span(piece, f.pieces, f.rows())
	tiles := (hi - lo) * f.ow
	floats := dst
	if dst.data == nil || f.narrow {
		floats = newPoints(s, tiles, count)
	}
	if dst.data == nil {
		dst = floats
	}
	floats.clearSpare(count)
	f.transform(s, f.by, floats, f.images, 0, lo, hi, channel, count)
	if f.narrow {
		floats.narrowColumns(dst, tiles, count, nil)
	}
	return dst
}

// clearSpare zeroes the lanes beyond so many channels, which may be multiplied.
func (p *points) clearSpare(channels int) {
	if channels != simd.Padded(channels) {
		clear(p.data[:tilePoints*p.point])
	}
}

// share transforms both factors whole. In a filter of many blocks, each would repeat that.
func (g *filterGrad) share(r *parallel.Runner) {
	x, dy := g.factors()
	g.shared = r.Floats(x.size() + dy.size())
	x, dy = g.factors()
	n := g.pieces * (x.blocks() + dy.blocks())
	w := work{rows: n, parts: n, cols: tileColumns, panel: tileColumns, each: times(x.rows()/g.pieces, x.ow, 2*transformWork)}
	if g.in%tileColumns == 0 && g.out%tileColumns == 0 { // so no task clears spare lanes
		w.finest, w.thin = line, line/2
	}
	d := w.divide(r.Threads())
	parallel.For(r, n*d.splits, sharing{x, dy, d})
}

// sharesTooMuch reports whether that would crowd the last cache, with tiles enough to repay two passes over the filter.
func (g *filterGrad) sharesTooMuch() bool {
	x, dy := g.factors()
	return x.size()+dy.size() > 1<<21 && x.rows()*x.ow > 256
}

type sharing struct {
	x, dy    factor
	division // of a block's channels
}

func (j *sharing) Do(task int, s *parallel.Scratch) {
	all := j.x.blocks() + j.dy.blocks()
	f, piece, block := &j.x, task/j.splits/all, task/j.splits%all
	if block >= f.blocks() {
		f, block = &j.dy, block-f.blocks()
	}
	each := ints.CeilDiv(f.group, tileColumns)
	left, right := j.columns(task%j.splits, min(tileColumns, f.group-block%each*tileColumns))
	channel, count := block/each*f.group+block%each*tileColumns+left, right-left
	f.make(s, f.piece(s, piece, channel, count), piece, channel, count)
}
