package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// leads reports whether f is a stem that is worth pairing with next. A network's first layer makes a
// large result from few terms, so storing that and padding it for the next take as long as its sums.
func (f *Filter) leads(next *Filter) bool {
	oh, ow := f.shape.Window.Out()
	return f.ints == nil && f.method == direct && f.groups == 1 && f.taps > 1 && f.taps*f.in <= 64 && ow >= 4*fewRows && times(oh, ow, f.out) >= 1<<18 &&
		next.ints == nil && next.taps > 1 && (next.method == depthwise || next.method == direct && next.groups == 1)
}

// A stem is such a pair under way. A task is a strip of the second filter's rows.
type stem struct {
	conv
	front conv
}

func (f *Filter) stem(next *Filter, n, threads int, x, y []float32, first, second Epilogue) stem {
	p := stem{next.shape.conv(n, next.packed, nil, y, second), f.shape.conv(n, f.packed, x, nil, first)}
	// Rows that two strips share are computed twice, so strips are as tall as the cache allows.
	w := p.after(&f.packed)
	w.parts, w.panel, w.finest = p.strips(max(4*taskFloats/p.channels/p.StrideH/p.StrideW, 4*p.ow)), w.cols, 0
	p.division = w.divide(threads)
	return p
}

func (p *stem) Do(part int, s *parallel.Scratch) {
	lo, hi := span(part, p.parts, p.rows())
	front := p.front
	top, bottom := p.under(lo, hi)
	input := front.stage(s, front.x, top, bottom, 0, front.w.in, 0)
	front.image, front.row = 0, 0
	st := p.build(s, lo, hi, p.channels, 0, func(dst []float32, pixel, pixels int) {
		defer s.Release(s.Mark())
		row := input
		row.starts, front.y, front.ow = input.starts[pixel/p.W-top:][:1], dst, pixels
		front.products(s, &row, 0, 1, 0, 0, front.w.out, [2][]float32{})
		front.w.activate(s, dst, simd.Grid{Rows: pixels, Cols: p.channels, Stride: p.channels})
	})
	if p.w.method == depthwise {
		p.depthwise(s, &st, lo, hi, 0, p.channels)
	} else {
		p.products(s, &st, lo, hi, 0, 0, p.w.out, [2][]float32{})
	}
	p.w.activate(s, p.y[lo*p.row:], simd.Grid{Rows: (hi - lo) * p.ow, Cols: p.pixel, Stride: p.pixel})
}

// stemCost is PairCost for a stem.
func (f *Filter) stemCost(next *Filter, n int) Cost {
	p := f.stem(next, n, 1, nil, nil, Epilogue{}, Epilogue{})
	rows := ints.CeilDiv(p.rows(), p.parts)
	images := min(rows/p.oh+2, n)
	frontRows := min(times(rows, p.StrideH)+times(images, p.height(1)+p.StrideH), times(images, p.H))
	strip := p.stripSize(p.parts, p.channels)
	input := (frontRows*float64(p.front.StrideH) + times(images, p.front.height(1))) * times(p.front.width(), f.in)
	each := Cost{Work: strip*times(f.taps+MoveWork, f.in) + MoveWork*input + 4*CallWork*frontRows, Private: strip + input + 3*(frontRows+float64(p.W))}
	each.Work *= float64(p.parts)
	return each.Plus(p.stagingCost(p.parts, p.channels)).Plus(f.narrowingCost(p.W)).Plus(next.Cost(n))
}
