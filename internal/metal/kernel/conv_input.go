package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// ConvInputGrad computes the gradient of Conv's x, or adds it to dx.
func ConvInputGrad(r *parallel.Runner, s ConvShape, n int, dy, w, dx []float32, accumulate bool) {
	ConvTranspose(r, s, n, dy, w, dx, adding(dx, accumulate))
}

// ConvTranspose is ConvInputGrad finished with ep, which has either dx as its Add, or no Add.
//
// It is itself a convolution, of dy with the filter reversed. With a stride, the
// pixels of dx fall into phases that each meet only some of the taps, and each
// phase is a convolution of its own, so no zero is ever multiplied.
func ConvTranspose(r *parallel.Runner, s ConvShape, n int, dy, w, dx []float32, ep Epilogue) {
	defer r.Release(r.Mark())
	convs := s.phases(r, n, dy, w, dx, ep)
	convs.run(r)
	clear(convs)
}

// phases packs w into r's scratch. The caller clears the result, which is r's, to let go of the memory.
func (s *ConvShape) phases(r *parallel.Runner, n int, dy, w, dx []float32, ep Epilogue) phased {
	oh, ow := s.Window.Out()
	down := axis{s.H, s.KH, s.StrideH, s.DilationH, s.PadTop}
	across := axis{s.W, s.KW, s.StrideW, s.DilationW, s.PadLeft}
	phases := func(yield func(v, h phase) bool) {
		for i := range min(s.StrideH, s.H) {
			for j := range min(s.StrideW, s.W) {
				if !yield(down.phase(i), across.phase(j)) {
					return
				}
			}
		}
	}

	order, counts, gaps := r.Ints(s.KH * s.KW)[:0], r.Ints(s.KH * s.KW)[:0], false
	for v, h := range phases {
		if v.taps*h.taps == 0 {
			gaps = true
			continue
		}
		counts = append(counts, v.taps*h.taps)
		for i := range v.taps {
			for j := range h.taps {
				order = append(order, (v.last-i*v.step)*s.KW+h.last-j*h.step)
			}
		}
	}
	if all := dx[:n*s.H*s.W*s.In]; gaps && ep.Add == nil && n > 0 {
		clear(all[:s.In])
		finish(all, all[:s.In], ep)
		repeat(all, s.In)
	}
	p := s.packing(n, false)
	p.in, p.out = p.out, p.in
	p = p.narrowing(s, n, false)
	p.data = r.Floats(p.size())
	p.fill(r, s.merged(r, w), order, counts)

	held, firstTap := parallel.Held[[]conv](r), 0
	convs := phased(*held)[:0]
	for v, h := range phases {
		if v.taps*h.taps == 0 || n == 0 {
			continue
		}
		window := Window{
			H: oh, W: ow, KH: v.taps, KW: h.taps, StrideH: 1, StrideW: 1,
			DilationH: v.dilation, DilationW: h.dilation, PadTop: v.pad, PadLeft: h.pad,
		}
		c := conv{
			sweep: sweep{window, n, v.size, h.size, s.Out, nil}, w: p, firstTap: firstTap,
			x: dy, y: dx[(v.first*s.W+h.first)*s.In:],
			image: s.H * s.W * s.In, row: s.StrideH * s.W * s.In, pixel: s.StrideW * s.In,
		}
		c.ep = shifted(ep, len(dx)-len(c.y), 0)
		convs, firstTap = append(convs, c), firstTap+v.taps*h.taps
	}
	*held = convs
	return convs
}

// phased has each task make a strip of every phase, since they share their cache lines.
type phased []conv

func (p phased) run(r *parallel.Runner) {
	if len(p) == 0 {
		return
	}
	all := p[0].work()
	for i := 1; i < len(p); i++ {
		w := p[i].work()
		all.rows, all.parts = min(all.rows, w.rows), max(all.parts, w.parts)
		all.each, all.row, all.col = all.each+w.each, all.row+w.row, all.col+w.col
	}
	d := all.divide(r.Threads())
	for i := range p {
		p[i].leaves, p[i].division = all.rows, d
	}
	parallel.For(r, p[0].tasks(), p)
}

func (p *phased) Do(task int, s *parallel.Scratch) {
	for i := range *p {
		mark := s.Mark()
		(*p)[i].Do(task, s)
		s.Release(mark)
	}
}

// gatherRows copies so many channels of a phase's rows [lo, hi) from y into dense, and returns that.
func (c *conv) gatherRows(dense, y []float32, lo, hi, channels int) []float32 {
	for r := lo; r < hi; r++ {
		at, _ := c.rowsFrom(r, hi)
		simd.CopyRows(dense[(r-lo)*c.ow*channels:], channels, y[at:], c.pixel, c.ow, channels)
	}
	return dense
}

// scatterRows undoes gatherRows.
func (c *conv) scatterRows(y, dense []float32, lo, hi, channels int) {
	for r := lo; r < hi; r++ {
		at, _ := c.rowsFrom(r, hi)
		simd.CopyRows(y[at:], c.pixel, dense[(r-lo)*c.ow*channels:], channels, c.ow, channels)
	}
}

// An axis is one dimension of a Window.
type axis struct{ size, taps, stride, dilation, pad int }

// A phase is every stride'th input along an axis, seen as a convolution of dy.
type phase struct {
	first, size      int // the inputs
	last, step, taps int // the filter's taps that meet them, from the last backwards
	dilation, pad    int
}

func (a axis) phase(first int) phase {
	p := phase{first: first, size: ints.CeilDiv(a.size-first, a.stride), dilation: 1}
	for tap := a.taps - 1; tap >= 0; tap-- {
		offset := first + a.pad - tap*a.dilation
		if offset%a.stride != 0 {
			continue
		}
		if p.taps++; p.taps == 1 {
			p.last, p.pad = tap, -offset/a.stride
		} else if p.taps == 2 {
			p.step, p.dilation = p.last-tap, offset/a.stride+p.pad
		}
	}
	return p
}
