package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A Prologue makes a convolution's input: it gathers x, and then, if it has a Scale,
// takes clamp((x-Mean)*Scale + Shift). Scale has a number for each channel, or for
// each channel of each image.
type Prologue struct {
	*Gather
	Mean, Scale, Shift []float32
	Clamp              Clamp
}

// Pointwise reports whether each pixel of the result is one product with the same
// pixel of the input.
func (s ConvShape) Pointwise() bool {
	return s.Groups == 1 && s.Window == Window{H: s.H, W: s.W, KH: 1, KW: 1, StrideH: 1, StrideW: 1, DilationH: s.DilationH, DilationW: s.DilationW}
}

// ConvAfter is f.Conv on what p makes of the sources x. f must be pointwise. Its
// input is made a tile at a time, and never leaves the cache.
func ConvAfter[S Source](r *parallel.Runner, f *Filter, p Prologue, n int, x []S, y []float32, ep Epilogue) {
	t := f.tiling(n, r.Threads())
	parallel.For(r, t.parts*t.splits, tiledConv[S]{pointwise{t, f, nil, y, ep}, p, x})
}

const (
	// tileRows is a multiple of every register tile's height.
	tileRows = 24
	// leafRows are the fewest in a part. They are more than fewRows, which are summed in another order.
	leafRows = tileRows / 2
	// fewPixels are cut only for the sake of threads.
	fewPixels = 200
)

// tiling divides n images. Each cut of the channels repeats the prologue.
func (f *Filter) tiling(n, threads int) tiling {
	pixels := n * f.shape.H * f.shape.W
	if pixels <= fewPixels { // so that fetching the weights overlaps all of the work
		return f.tilingOf(pixels, 1, threads)
	}
	return f.tilingOf(pixels, ints.CeilDiv(pixels, 2*min(max(2*taskFloats/f.in, 100), 1000))*2, threads)
}

// tilingOf divides so many pixels into at least so many parts.
func (f *Filter) tilingOf(pixels, parts, threads int) tiling {
	w := f.work(max(pixels/leafRows, 1), min(pixels, leafRows), f.in)
	w.parts = parts
	return tiling{pixels, w.divide(threads)}
}

type tiling struct {
	pixels int
	division
}

// pointwise is such a filter under way. A task is a part of the pixels and a split of the channels.
type pointwise struct {
	tiling
	f    *Filter
	x, y []float32
	ep   Epilogue
}

type tiledConv[S Source] struct {
	pointwise
	Prologue
	x []S
}

// rows returns those of a part. Each but the last has a multiple of leafRows, and the last at least so many.
func (t *tiling) rows(part int) (lo, hi int) {
	unit := leafRows
	if t.pixels >= 4*tileRows*t.parts {
		unit = tileRows
	}
	if lo, hi = span(part, t.parts, t.pixels/unit); part == t.parts-1 {
		return lo * unit, t.pixels
	}
	return lo * unit, hi * unit
}

func (t *tiledConv[S]) Do(task int, s *parallel.Scratch) {
	lo, hi := t.rows(task / t.splits)
	t.compute(task, s, t.input(s, lo, hi))
}

func (t *pointwise) Do(task int, s *parallel.Scratch) {
	lo, _ := t.rows(task / t.splits)
	t.compute(task, s, t.x[lo*t.f.in:])
}

// compute does a task, given its part of the input.
func (t *pointwise) compute(task int, s *parallel.Scratch, x []float32) {
	f := t.f
	lo, hi := t.rows(task / t.splits)
	left, right := t.columns(task%t.splits, f.out)
	f.tile(s, x, t.y[lo*f.out:], f.out, hi-lo, left, right, shifted(t.ep, lo*f.out, 0))
	f.activate(s, t.y[lo*f.out+left:], simd.Grid{Rows: hi - lo, Cols: right - left, Stride: f.out})
}

// tile computes the channels [left, right) of a pointwise filter on some pixels, which lie stride apart in y.
func (f *Filter) tile(s *parallel.Scratch, x, y []float32, stride, pixels, left, right int, ep Epilogue) {
	defer s.Release(s.Mark())
	shape := f.shape
	shape.H, shape.W, shape.Out = 1, pixels, stride
	c := shape.conv(1, f.packed, x, y, ep)
	c.direct(s, 0, 1, 0, left, right, [2][]float32{})
}

// input returns the pixels [lo, hi) of the prologue's result.
func (t *tiledConv[S]) input(s *parallel.Scratch, lo, hi int) []float32 {
	in, image := t.Channels, t.f.shape.H*t.f.shape.W
	tile := s.Floats((hi - lo) * in)
	x := tile
	if run := t.Runs[0]; run.Count == in && t.Sources[run.Source] == in {
		x = t.x[run.Source].Floats()[lo*in:] // there is nothing to gather
	} else {
		gather(t.Gather, tile, t.x, lo, hi)
	}
	if t.Scale == nil {
		return x
	}
	for at := lo; at < hi; {
		scale, end := t.Scale, hi
		if len(scale) > in {
			scale, end = scale[at/image*in:], min((at/image+1)*image, hi)
		}
		g := simd.Grid{Rows: end - at, Cols: in, Stride: in}
		g.Normalize(tile[(at-lo)*in:], x[(at-lo)*in:], t.Mean, scale, Epilogue{Bias: t.Shift, Clamp: t.Clamp})
		at = end
	}
	return tile
}

// AfterCost is the cost of ConvAfter on n images, with a Prologue that gathers as g does.
func (f *Filter) AfterCost(g *Gather, n int) Cost {
	t := f.tiling(n, 1)
	const positions = 3 // the floats that an entry in a strip's table takes
	tile := Cost{Work: times(n, CallWork), Private: times(t.pixels/t.parts+2*tileRows, f.in+positions)}
	return f.Cost(n).Plus(g.cost(t.pixels, t.parts)).Plus(tile).Plus(f.narrowingCost(t.pixels))
}
