package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// Winograd's F(4×4, 3×3) makes a tile of 4×4 outputs from 6×6 inputs with 36
// multiplications for each pair of channels, where a direct sum takes 144. Each
// of the 36 points of the transformed tiles is a matrix product over channels.
const (
	tileSide   = 4
	tilePoints = 36
	// tileColumns is how many channels' transformed tiles are held at once.
	tileColumns = 64
	// transformWork is the multiply-adds that transforming a channel of a tile takes as long as.
	transformWork = 250
)

// suitsWinograd weighs the multiplications saved against the transforms, the
// waste at ragged edges, and weights that become four times as large.
func (s *ConvShape) suitsWinograd(n int, kept bool) bool {
	if s.KH != 3 || s.KW != 3 || s.StrideH != 1 || s.StrideW != 1 || s.DilationH != 1 || s.DilationW != 1 {
		return false
	}
	oh, ow := s.Window.Out()
	in, out := float64(s.In/s.Groups), float64(s.Out/s.Groups)
	tiles := float64(n) * float64(ints.CeilDiv(oh, tileSide)*ints.CeilDiv(ow, tileSide))
	weight := 14.0 // multiply-adds that fetching or making one takes
	switch size := in * out * float64(s.Groups); {
	case kept && size <= 128*128:
		weight = 2 // they stay in cache
	case kept && size <= 256*256:
		weight = 5
	case kept:
		weight = 10 // they come from main memory
	}
	tiled := tilePoints*in*out*(tiles+weight) + transformWork*tiles*(in+out)
	return in >= 8 && out >= 8 && tiled < 9*in*out*(float64(n)*float64(oh*ow)+weight)*0.7
}

// tilesAtOnce balances keeping the transformed tiles in cache against how often
// the weights are read.
func tilesAtOnce(in, out int) int {
	if in*out >= 128*128 {
		return 64
	}
	return 32
}

// tiled returns the sweep whose positions are w's tiles, each side pixels square.
func (w sweep) tiled(side int) sweep {
	w.KH, w.KW, w.StrideH, w.StrideW = side, side, tileSide, tileSide
	w.oh, w.ow = ints.CeilDiv(w.oh, tileSide), ints.CeilDiv(w.ow, tileSide)
	return w
}

// points holds a tiles×channels matrix for each of the 36 points.
type points struct {
	data        []float32
	tile, point int // strides
}

// layPoints returns the strides of points that have no data yet.
func layPoints(tiles, channels int) points {
	p := points{tile: simd.Padded(channels)}
	if p.tile%256 == 0 {
		p.tile += line
	}
	p.point = (tiles | 1) * p.tile // see line
	return p
}

func newPoints(s *parallel.Scratch, tiles, channels int) points {
	p := layPoints(tiles, channels)
	p.data = s.Floats(tilePoints * p.point)
	return p
}

// at returns the points from a tile and a channel on.
func (p points) at(tile, channel int) points {
	p.data = p.data[tile*p.tile+channel:]
	return p
}

func (p *points) from(tile int) simd.Tiles {
	return simd.Tiles{Data: p.data[tile*p.tile:], Next: p.tile, Row: 6 * p.point, Col: p.point}
}

// source returns one point's matrix.
func (p *points) source(point, tiles, channels int, weights []float32) simd.Source {
	return simd.Source{Data: p.data[point*p.point:], Height: tiles, Width: channels, Stride: p.tile, Weights: weights}
}

// narrowRows puts each point's matrix in 16 bits where it lies. They are taken as one, with any row between them.
func (p *points) narrowRows(tiles, channels int, weights []float32) {
	rows := p.point / p.tile
	for point := 0; point < tilePoints && rows > tiles; point++ {
		clear(p.data[point*p.point+tiles*p.tile:][:channels]) // stale denormals and infinities would be slow
	}
	src := p.source(0, tilePoints*rows, channels, weights)
	src.NarrowRows(p.data, p.tile)
}

// narrowColumns puts each point's matrix in 16 bits into dst, which may be p.
func (p *points) narrowColumns(dst points, tiles, channels int, weights []float32) {
	for point := range tilePoints {
		src := p.source(point, tiles, channels, weights)
		src.NarrowColumns(dst.data[point*dst.point:], dst.tile)
	}
}

// transform applies t to count channels of the tiles in rows [lo, hi) of w. x starts at that row of the images.
func (w *sweep) transform(s *parallel.Scratch, t simd.Transform, dst points, x []float32, row, lo, hi, first, count int) {
	defer s.Release(s.Mark())
	temp := s.Floats(simd.TransformTemp)
	src := simd.Frame{Row: w.W * w.channels, Col: w.channels, Left: max(w.PadLeft, 0), Right: w.PadLeft + w.W}
	if p := w.before; p != nil {
		src.Centre, src.Scale, src.Bias, src.Clamp = p.Mean[first:], p.Scale[first:], p.Shift[first:], p.Clamp
	}
	image, y := lo/w.oh, lo%w.oh
	for r := range hi - lo {
		above := w.PadTop - y*tileSide // rows from the tiles' first to the image's
		src.Top, src.Bottom = max(above, 0), above+w.H
		src.Data = x[min((image*w.H+src.Top-above-row)*src.Row+(src.Left-w.PadLeft)*src.Col+first, len(x)):]
		t.Read(dst.from(r*w.ow), &src, w.ow, count, temp)
		if y++; y == w.oh {
			image, y = image+1, 0
		}
	}
}

// winograd computes one part's tiles, and returns the rows of y that they cover.
func (c *conv) winograd(s *parallel.Scratch, part, group, left, right int) (top, bottom int) {
	lo, hi := c.span(part)
	in := c.inputPoints(s, hi-lo, right-left)
	c.tiles.transform(s, simd.Input, in, c.x, 0, lo, hi, group*c.w.in, c.w.in)
	var ahead [2][]float32
	if left == 0 && (!c.apart || c.splits == 1) {
		ahead = prefetchShare(group, c.w.groups, c.tiles.following(c.x, lo, hi), c.y[c.rowOf(lo)*c.row:c.rowOf(hi)*c.row])
	}
	if c.apart {
		ahead[0] = nil
	}
	c.multiplyTiles(s, in, lo, hi, group, left, right, ahead)
	return c.rowOf(lo), c.rowOf(hi)
}

// inputPoints returns room for so many rows of tiles. A result of one panel overwrites
// them, which halves what the cache must hold.
func (c *conv) inputPoints(s *parallel.Scratch, rows, cols int) points {
	return newPoints(s, rows*c.tiles.ow, max(c.w.in, min(cols, simd.Panel())))
}

// multiplyTiles makes some columns of y from the transformed tiles in rows [lo, hi), which it uses up.
func (c *conv) multiplyTiles(s *parallel.Scratch, in points, lo, hi, group, left, right int, ahead [2][]float32) {
	tiles, out := (hi-lo)*c.tiles.ow, in
	if right-left > simd.Panel() {
		out = newPoints(s, tiles, min(right-left, tileColumns))
	}
	temp := s.Floats(simd.TransformTemp)
	p := simd.Product{
		M: tiles, K: c.w.in, Alpha: 1,
		A: in.data, LDA: in.tile, StepA: 1, PanelRows: c.w.panelRows(), C: out.data, LDC: out.tile,
		Batch: tilePoints, BatchA: in.point, BatchB: c.w.tapRows(), BatchC: out.point, Prefetch: ahead,
	}
	if c.w.narrow {
		p.Format, p.K = simd.Int16, simd.Pairs(p.K)
		in.narrowRows(tiles, c.w.in, c.w.weights(group))
	}
	for j := left; j < right; j += tileColumns {
		cols := min(tileColumns, right-j)
		p.N, p.B = simd.Padded(cols), c.w.panels(group, j)
		p.Run()
		p.Prefetch = [2][]float32{}
		c.finishTiles(out, lo, hi, group*c.w.out+j, cols, temp)
	}
}

// finishTiles transforms the sums of the tiles in rows [lo, hi) into cols channels of y from col.
func (c *conv) finishTiles(out points, lo, hi, col, cols int, temp []float32) {
	across, down := c.tiles.ow, c.tiles.oh
	for r := lo; r < hi; r++ {
		store := func(tile, count, width int) {
			at := c.rowOf(r)*c.row + tile*tileSide*c.pixel + col
			dst := simd.Tiles{Data: c.y[at:], Next: tileSide * c.pixel, Row: c.row, Col: c.pixel}
			simd.FinishOutput(dst, out.from((r-lo)*across+tile), count, cols, c.oh-r%down*tileSide, width, shifted(c.ep, at, col), temp)
		}
		whole := c.ow / tileSide
		if whole > 0 {
			store(0, whole, tileSide)
		}
		if whole < across {
			store(whole, 1, c.ow%tileSide)
		}
	}
}

// rowOf returns the row of y at which a row of tiles starts.
func (c *conv) rowOf(r int) int { return r/c.tiles.oh*c.oh + r%c.tiles.oh*tileSide }
