package kernel

import (
	"math/bits"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// ConvFilterGrad computes the gradient of Conv's w, or adds it to dw.
func ConvFilterGrad(r *parallel.Runner, s ConvShape, n int, x, dy, dw []float32, accumulate bool) {
	defer r.Release(r.Mark())
	if m := s.merging(); m > 1 {
		wide, sums := s, s.merged(r, dw)
		wide.Groups /= m
		ConvFilterGrad(r, wide, n, x, dy, sums, accumulate)
		s.unmerge(dw, sums)
		return
	}
	g := s.filterGrad(n, x, dy, dw, accumulate)
	size, pixels := s.Out*g.in*g.packed.taps, g.rows()*g.ow
	if pixels == 0 {
		if !accumulate {
			clear(dw[:size])
		}
		return
	}
	if g.packed.taps == 1 && s.Groups == 1 && s.StrideH == 1 && s.StrideW == 1 && g.inside() {
		plain := gemm{m: s.Out, n: s.In, k: pixels, alpha: 1, a: Matrix{dy, 1, s.Out}, b: Matrix{x, s.In, 1}, c: dw, ldc: s.In}
		plain.narrow, plain.before = s.Precision.narrowsColumns(s.Out, s.In, pixels), s.Before
		plain.ep = adding(dw, accumulate)
		plain.run(r)
		return
	}

	g.inRuns = s.In < line && s.hasLongRuns()
	g.divide()
	if g.method == winograd && g.in*g.out > 4*tileColumns*tileColumns {
		if half := n / 2; half > 0 && g.sharesTooMuch() {
			ConvFilterGrad(r, s, half, x, dy, dw, accumulate)
			ConvFilterGrad(r, s, n-half, x[half*s.H*s.W*s.In:], dy[half*g.oh*g.ow*s.Out:], dw, true)
			return
		}
		g.share(r)
	}
	g.refine(r.Threads())
	g.run(r)
}

func (s *ConvShape) filterGrad(n int, x, dy, dw []float32, accumulate bool) filterGrad {
	return filterGrad{sweep: s.sweep(n, s.In, s.Before), packed: s.packing(n, false), Precision: s.Precision, x: x, dy: dy, dw: dw, accumulate: accumulate}
}

func (g *filterGrad) run(r *parallel.Runner) {
	if g.parts == 1 && g.method != depthwise {
		parallel.For(r, g.blocks(), *g)
		return
	}
	size := g.groups * g.out * g.in * g.packed.taps
	g.partial = r.Floats(g.parts * size)
	parallel.For(r, g.parts*g.blocks(), *g)
	total := filterTotal{partial: g.partial, dw: g.dw, size: size, parts: g.parts, groups: g.groups, rows: g.in * g.packed.taps, cols: g.out, accumulate: g.accumulate}
	if g.method == depthwise {
		total.groups, total.cols = 1, g.groups
	}
	total.bands = Parts(r, g.parts*total.rows*total.cols, ints.CeilDiv(total.rows, bandRows))
	parallel.For(r, total.groups*total.bands, total)
}

// filterGrad sums over pixels. A task is a block of the filter and a part of the
// pixels, which it takes a piece at a time. Each part has its own sums: for each
// group a matrix whose rows are the taps of one input after another, and whose
// columns are the outputs. With only one part, each task keeps its own in cache, and stores them in dw.
type filterGrad struct {
	sweep
	packed // the sizes, without data
	Precision
	x, dy, dw, partial []float32
	accumulate         bool
	inRuns             bool // in 16 bits, a row of taps is gathered as one
	inStep, outStep    int  // channels in a block
	parts, pieces      int
	shared             []float32 // see share
	joint              *joint    // if not nil, its tasks also make the input's gradient
}

// divide fixes the order of the sums, by shape alone, and blocks that suit the cache.
func (g *filterGrad) divide() {
	rows, most := g.rows(), g.rows()*g.ow/1024
	switch g.method {
	case depthwise:
		g.inStep, g.outStep = 1, 1
		g.pieces = g.strips(max(taskFloats/(g.groups*g.StrideH*g.StrideW), 4*g.ow))
	case winograd:
		g.inStep, g.outStep = tileColumns, tileColumns
		tiles := g.inputTiles()
		rows, g.pieces = tiles.rows(), tiles.strips(min(max(g.in, 32), 64))
		count, widest := rows*tiles.ow, max(g.in, g.out)
		if most = count / 64; widest <= tileColumns { // threads without a part would undo a ConvGrad's one loop
			most = max(count/max(widest*3/4, 32), min(count/32, manyCores/4))
			g.pieces = max(g.pieces, min(most, manyCores, rows))
		}
		g.narrow = g.narrowsColumns(min(g.in, tileColumns), simd.Padded(min(g.out, tileColumns)), tiles.rows()/g.pieces*tiles.ow)
	default:
		g.inStep, g.outStep = 48, 256
		most = rows * g.ow / min(max(g.groups*g.in*g.out*g.packed.taps/64, 256), 1024) // small sums stay in cache
		g.narrow = (g.in >= 2*line || g.inRuns) && g.narrowsColumns(min(g.in, g.inStep)*g.packed.taps, min(g.out, g.outStep), min(g.rows()*g.ow, 256))
		switch {
		case g.narrow:
			g.pieces = g.strips(256)
		case g.in < line && g.groups*g.out <= simd.Panel(): // there is little to do for each pixel
			g.pieces = g.strips(512)
		default:
			g.pieces = g.strips(128)
		}
	}
	// Enough parts for a large machine, but few sums next to the work of making them. A power of two suits most.
	g.parts = max(min(ints.CeilDiv(manyCores, g.blocks()), most, g.pieces), 1)
	g.parts = 1 << (bits.Len(uint(g.parts)) - 1)
	g.pieces = min(ints.CeilDiv(g.pieces, g.parts)*g.parts, rows)
}

// refine makes the blocks smaller, if threads would be idle.
func (g *filterGrad) refine(threads int) {
	if g.method == depthwise {
		return
	}
	pixels := g.rows() * g.ow / g.parts
	w := work{
		rows: ints.CeilDiv(g.in, line), cols: g.out, copies: g.parts * g.groups, parts: ints.CeilDiv(g.in, g.inStep), splits: ints.CeilDiv(g.out, g.outStep),
		panel: packWidth, finest: line, each: times(pixels, line, g.packed.taps), row: times(pixels, line, MoveWork), col: times(pixels, MoveWork),
	}
	if g.method == winograd {
		w.each /= 4
	}
	if g.in%line == 1 { // see rowUnits
		w.join(w.parts)
	}
	d := w.divide(threads)
	if d.parts > w.parts {
		g.inStep = line * min(ints.CeilDiv(w.rows, d.parts), 2)
	} else if threads > 2 && g.method == direct && g.in%line == 0 { // equal blocks, since the largest sets the time
		g.inStep = line * ints.CeilDiv(w.rows, d.parts)
	}
	if d.splits > w.splits {
		g.outStep = ints.CeilDiv(ints.CeilDiv(g.out, d.unit), d.splits) * d.unit
	}
}

func (g *filterGrad) blocks() int {
	if g.method == depthwise {
		return 1
	}
	return g.groups * ints.CeilDiv(g.in, g.inStep) * ints.CeilDiv(g.out, g.outStep)
}

// A gradBlock is a task: ins channels of x from in, and outs of dy from out.
type gradBlock struct {
	part, in, ins, out, outs int
	sums                     []float32
	stride                   int // of the sums
}

func (g *filterGrad) Do(task int, s *parallel.Scratch) {
	inBlocks, outBlocks := ints.CeilDiv(g.in, g.inStep), ints.CeilDiv(g.out, g.outStep)
	part, block := task/g.blocks(), task%g.blocks()
	group := block / (inBlocks * outBlocks)
	in, out := block%inBlocks*g.inStep, block/inBlocks%outBlocks*g.outStep
	b := gradBlock{
		part: part,
		in:   group*g.in + in, ins: min(g.inStep, g.in-in),
		out: group*g.out + out, outs: min(g.outStep, g.out-out),
	}
	taps := g.packed.taps
	if g.partial != nil {
		b.sums, b.stride = g.partial[((part*g.groups+group)*g.in+in)*taps*g.out+out:], g.out
		g.sum(s, b)
		return
	}
	b.sums, b.stride = s.Floats(b.ins*taps*b.outs), b.outs
	g.sum(s, b)
	storeGrad(s, g.dw[(b.out*g.in+in)*taps:], g.in*taps, b.sums, b.ins*taps, b.outs, g.accumulate)
}

func (g *filterGrad) sum(s *parallel.Scratch, b gradBlock) {
	defer s.Release(s.Mark())
	if g.method == winograd {
		g.winograd(s, b)
		return
	}
	first, last := span(b.part, g.parts, g.pieces)
	for piece := first; piece < last; piece++ {
		mark := s.Mark()
		lo, hi := span(piece, g.pieces, g.rows())
		if ep := staged(Epilogue{}, b.sums, piece == first, true); g.method == depthwise {
			g.depthwise(s, b, lo, hi, ep)
		} else {
			g.direct(s, b, lo, hi, ep)
		}
		s.Release(mark)
	}
}

// Both gradients use the forward kernels, with positions and taps changing places.

func (g *filterGrad) direct(s *parallel.Scratch, b gradBlock, lo, hi int, ep Epilogue) {
	st := g.stage(s, g.x, lo, hi, b.in, b.ins, 0)
	taps := g.sweep.taps(s, &st, g.KW)
	pixels, stride := (hi-lo)*g.ow, g.groups*g.out
	p := simd.Product{
		N: b.outs, K: g.ow, Alpha: 1, Taps: st.starts, StepA: g.StrideW * st.pixel,
		B: g.dy[lo*g.ow*stride+b.out:], LDB: stride,
	}
	var ahead [2][]float32 // the next piece
	if g.blocks() == 1 {
		ahead = prefetchShare(0, 1, g.following(g.x, lo, hi), beyond(g.dy, lo*g.ow*stride, hi*g.ow*stride))
	}
	if g.narrow {
		g.directNarrow(s, b, &st, taps, Matrix{p.B, stride, 1}, ep, ahead)
		return
	}
	if b.outs != simd.Padded(b.outs) || stride > 2*simd.Panel() {
		panels := s.Floats(pixels * simd.Padded(b.outs))
		pack(panels, Matrix{p.B, stride, 1}, pixels, b.outs)
		p.B, p.LDB, p.PanelRows = panels, 0, pixels
	}
	if b.ins < line {
		// Too few channels to fill a tile, so its rows run over the taps as well.
		p.Rows = s.Ints(b.ins * len(taps))
		for i := range p.Rows {
			p.Rows[i] = i/len(taps) + taps[i%len(taps)]
		}
		p.M, p.A, p.C, p.LDC, p.Finish, p.Prefetch = len(p.Rows), st.data, b.sums, b.stride, ep, ahead
		p.Run()
		return
	}
	p.M, p.LDA, p.LDC = b.ins, 1, len(taps)*b.stride
	p.Batch, p.BatchA, p.BatchC = g.KW, g.DilationW*st.pixel, b.stride
	for t := 0; t < len(taps); t += g.KW {
		p.A, p.C, p.Finish = st.data[taps[t]:], b.sums[t*b.stride:], shifted(ep, t*b.stride, 0)
		p.Prefetch = prefetchShare(t/g.KW, g.KH, ahead[:]...)
		p.Run()
	}
}

// directNarrow gathers the pixels of one tap at a time, since a word holds two of them.
func (g *filterGrad) directNarrow(s *parallel.Scratch, b gradBlock, st *strip, taps []int, dy Matrix, ep Epilogue, ahead [2][]float32) {
	x := simd.Source{Rows: g.positions(s, st), Height: len(st.starts) * g.ow, Width: b.ins}
	rows := narrowRows(x.Height)
	p := simd.Product{
		M: b.ins, N: b.outs, K: rows - 1, Alpha: 1, Format: simd.Int16, LDC: len(taps) * b.stride,
		B: s.Floats(rows * simd.Padded(b.outs)), PanelRows: rows,
	}
	right := packing{b: dy, dst: p.B, rows: x.Height, cols: b.outs, narrow: true}
	right.all(s)
	if g.inRuns {
		g.narrowRuns(s, &p, &x, st)
		p.C, p.LDC, p.Finish, p.Prefetch = b.sums, b.stride, ep, ahead
		p.Run()
		return
	}
	p.A, p.LDA, p.StepA = s.Floats(rows*simd.Padded(b.ins)), 1, simd.Padded(b.ins)
	for t, tap := range taps {
		x.Data = st.data[tap:]
		x.NarrowColumns(p.A, p.StepA)
		p.C, p.Finish, p.Prefetch = b.sums[t*b.stride:], shifted(ep, t*b.stride, 0), prefetchShare(t, len(taps), ahead[:]...)
		p.Run()
	}
}

// narrowRuns makes p's left operand of all the taps of x's pixels, a row of taps at a time.
func (g *filterGrad) narrowRuns(s *parallel.Scratch, p *simd.Product, x *simd.Source, st *strip) {
	x.Width = g.KW * g.in
	p.M, p.StepA = g.KH*x.Width, simd.Padded(x.Width)
	size := narrowRows(x.Height) * p.StepA
	p.A, p.Rows = s.Floats(g.KH*size), s.Ints(p.M)
	for i := range g.KH {
		x.Data = st.data[i*g.DilationH*st.row:]
		x.NarrowColumns(p.A[i*size:], p.StepA)
		for j := range g.KW {
			for in := range g.in {
				p.Rows[(in*g.KH+i)*g.KW+j] = i*size + j*g.in + in
			}
		}
	}
}

func (g *filterGrad) depthwise(s *parallel.Scratch, b gradBlock, lo, hi int, ep Epilogue) {
	st := g.stage(s, g.x, lo, hi, 0, g.channels, 0)
	stencil := simd.Stencil{Channels: g.channels, X: st.data, Rows: g.sweep.taps(s, &st, g.KW), Taps: g.positions(s, &st), Y: b.sums, LDY: g.channels}
	stencil.Weigh(g.dy[lo*g.ow*g.channels:], g.channels, ep)
}

// bandRows are the fewest that transpose at full speed.
const bandRows = 8

// filterTotal adds up the parts in order, and transposes each group to OIHW.
type filterTotal struct {
	partial, dw        []float32
	size, parts        int
	groups, rows, cols int
	bands              int
	accumulate         bool
}

func (t *filterTotal) Do(task int, s *parallel.Scratch) {
	lo, hi := spanOf(task%t.bands, t.bands, t.rows, bandRows)
	group := task / t.bands * t.rows * t.cols
	sums, dw := t.partial[group+lo*t.cols:], t.dw[group+lo:]
	n := (hi - lo) * t.cols
	if t.parts > 1 {
		simd.Grid{Rows: t.parts - 1, Cols: n, Stride: t.size}.Sums(sums[t.size:], sums)
	}
	storeGrad(s, dw, t.rows, sums, hi-lo, t.cols, t.accumulate)
}

// storeGrad stores the transpose of the rows×cols sums in dw, or adds it.
func storeGrad(s *parallel.Scratch, dw []float32, stride int, sums []float32, rows, cols int, accumulate bool) {
	if n := rows * cols; accumulate {
		old := s.Floats(n)
		simd.Transpose(old, cols, dw, stride, cols, rows)
		simd.Add(sums[:n], sums[:n], old)
	}
	simd.Transpose(dw, stride, sums, cols, rows, cols)
}
