package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/simd"
)

// A Cost is what a computation takes besides its operands, so that one which an
// untrusted file describes can be refused before it starts. Work is rough. Memory
// is an upper bound, leaving out blocks of a fixed size. Being floats, they cannot overflow.
type Cost struct {
	Work    float64 // multiply-adds, and other steps as the multiply-adds that they are as slow as
	Shared  float64 // floats taken from the Runner's scratch
	Private float64 // floats taken from the scratch of each thread
}

// The work of steps other than multiply-adds.
const (
	MoveWork = 16   // reading or writing an element in memory
	CallWork = 2048 // starting a kernel, or a scalar function such as math.Pow
)

// vector is the widest tier's lanes. Fewer channels take as long as so many.
const vector = 16

// times multiplies sizes without overflow.
func times(sizes ...int) float64 {
	product := 1.0
	for _, n := range sizes {
		product *= float64(n)
	}
	return product
}

// Plus returns the cost of doing both, with the memory of both held at once.
func (c Cost) Plus(d Cost) Cost {
	return Cost{c.Work + d.Work, c.Shared + d.Shared, c.Private + d.Private}
}

// GemmCost is the cost of Gemm, whichever of its operands are transposed.
func GemmCost(m, n, k int) (c Cost) {
	for _, a := range []Matrix{{RowStride: k, ColStride: 1}, {RowStride: 1, ColStride: m}} {
		for _, b := range []Matrix{{RowStride: n, ColStride: 1}, {RowStride: 1, ColStride: k}} {
			d := gemm{m: m, n: n, k: k, a: a, b: b}.cost()
			c = Cost{d.Work, max(c.Shared, d.Shared), max(c.Private, d.Private)}
		}
	}
	return c
}

// LinearCost is the cost of Linear.
func LinearCost(m, n, k int) Cost {
	return gemm{m: m, n: n, k: k, a: Matrix{RowStride: k, ColStride: 1}, b: Matrix{RowStride: 1, ColStride: k}}.cost()
}

func (g gemm) cost() Cost {
	c := Cost{Work: times(g.m, max(g.n, vector), g.k) + 4*CallWork}
	if Mixed.narrows(g.m, g.n, g.k) {
		c.Shared = times(2, g.k) // the balance
	}
	if flipped, flips := g.flipped(); flips {
		g, c.Shared = flipped, c.Shared+2*times(g.m, g.n)
	}
	if g.m <= fewRows || g.byDots() {
		c.Shared, c.Private = c.Shared+times(g.m, g.k), times(g.m, g.n)
	}
	return c
}

// stripSize bounds the floats that build takes for one of so many strips.
func (w *sweep) stripSize(parts, count int) float64 {
	rows := ints.CeilDiv(w.rows(), parts)
	images := min(rows/w.oh+2, rows, w.n)
	height := min(times(rows-1, w.StrideH)+times(images, w.height(1)), times(images, w.height(w.oh)))
	return height * times(w.width(), count)
}

// stagingCost is the cost of staging count channels of each of so many strips.
func (w *sweep) stagingCost(parts, count int) Cost {
	const perInt = 3 // two floats, and Scratch is more generous with ints
	floats := perInt * (times(ints.CeilDiv(w.rows(), parts), w.ow+1) + times(w.KH, w.KW))
	if !w.inside() {
		floats += w.stripSize(parts, count)
	}
	return Cost{Work: float64(parts) * (MoveWork*floats + 4*CallWork), Private: floats}
}

// stencilCost is the cost of reading every tap of every position.
func (w *sweep) stencilCost(parts, count int) Cost {
	return w.stagingCost(parts, count).Plus(Cost{Work: 4 * times(w.rows(), w.ow, w.KH, w.KW, max(count, vector))})
}

func (c *conv) cost() Cost {
	c.divide(1)
	var each Cost
	switch c.w.method {
	case depthwise:
		return c.stencilCost(c.parts, c.w.groups)
	case winograd:
		each = c.tiles.stagingCost(c.parts, c.w.in)
		each.Private += times(tilePoints, ints.CeilDiv(c.tiles.rows(), c.parts)*c.tiles.ow+1, c.w.in+tileColumns+4*line)
	default:
		each = c.stagingCost(c.parts, c.w.in).Plus(c.w.narrowingCost(ints.CeilDiv(c.rows(), c.parts) * c.ow))
	}
	each.Private += times(c.KW, c.w.in) // the taps of an interleaved row
	each.Work += times(c.rows(), c.ow, c.KH, c.KW, c.w.in+1, max(c.w.out, vector))
	return Cost{Work: each.Work * float64(c.w.groups), Private: each.Private}
}

// narrowingCost is the cost of multiply on at most so many rows.
func (p *packed) narrowingCost(rows int) Cost {
	if !p.narrow {
		return Cost{}
	}
	words := p.taps*p.in/2 + 4*line
	return Cost{Private: times(min(rows, rowsAtOnce(words)+tileRows), words)}
}

// cost is the cost of packing. Shared is the size of the result.
func (p packed) cost() Cost {
	c := Cost{Shared: times(p.groups, p.taps)}
	switch p.method {
	case direct:
		c.Shared = times(p.groups, p.taps, p.tapRows(), simd.Padded(p.out))
	case winograd:
		c.Shared = times(p.groups, tilePoints, p.tapRows(), simd.Padded(p.out))
	}
	if p.method != depthwise && p.taps > 1 {
		c.Private = times(p.taps, p.in, min(simd.Padded(p.out), simd.Panel()))
	}
	if p.narrow { // the balance, and a panel of floats
		c.Shared += times(p.groups, p.taps, p.in)
		c.Private += times(p.groups+3, p.taps, p.in) + times(p.panelRows()+4*line, 2*min(simd.Padded(p.out), simd.Panel()))
	}
	c.Work = 4 * MoveWork * c.Shared
	return c
}

// mergingCost is the cost of merged. Its memory counts as Private, so that PackCost's
// Shared is only what the Filter keeps.
func (s *ConvShape) mergingCost() Cost {
	if m := s.merging(); m > 1 {
		return Cost{Private: times(m, s.Out, s.In/s.Groups, s.KH, s.KW)}
	}
	return Cost{}
}

// Cost is the cost of Conv on n images.
func (s ConvShape) Cost(n int) Cost {
	c := s.conv(n, s.packing(n, false).narrowing(&s, n, false), nil, nil, Epilogue{})
	return c.w.cost().Plus(s.mergingCost()).Plus(c.cost())
}

// TransposedCost is the cost of ConvTranspose on n images. Its phases together have the taps
// of one that has them all.
func (s ConvShape) TransposedCost(n int) Cost {
	p := s.packing(n, false)
	p.in, p.out = p.out, p.in
	p = p.narrowing(&s, n, false)
	window := Window{
		KH: s.KH, KW: s.KW, StrideH: 1, StrideW: 1, DilationH: ints.CeilDiv(s.DilationH, s.StrideH), DilationW: ints.CeilDiv(s.DilationW, s.StrideW), PadTop: 1,
	}
	c := conv{sweep: sweep{window, n, ints.CeilDiv(s.H, s.StrideH), ints.CeilDiv(s.W, s.StrideW), s.Out, nil}, w: p}
	phases := times(min(s.StrideH, s.H), min(s.StrideW, s.W)) * (CallWork + 8*MoveWork*float64(s.KH+s.KW))
	sums := min(times(c.rows(), c.ow), float64(directPositions+2*c.ow)) * float64(p.out)
	return p.cost().Plus(s.mergingCost()).Plus(c.cost()).Plus(Cost{Work: phases, Shared: times(6+s.Groups, s.KH, s.KW), Private: sums})
}

// PackCost is the cost of PackFilter. Shared is the size of the Filter.
func (s ConvShape) PackCost() Cost { return s.kept().cost().Plus(s.mergingCost()) }

// Cost is the cost of f.Conv on n images.
func (f *Filter) Cost(n int) Cost {
	c := f.shape.conv(n, f.packed, nil, nil, Epilogue{})
	cost := c.cost().Plus(f.activationCost(times(n, c.image)))
	if f.dynamic() {
		words := times(n, f.shape.H, f.shape.W, f.shape.In)
		return cost.Plus(Cost{Work: 8 * MoveWork * words, Shared: words + times(2, len(f.ints.Scale))})
	}
	return cost
}

// PairCost is the cost of f.ConvPair on n images.
func (f *Filter) PairCost(next *Filter, pool, n int) Cost {
	if !f.shape.Pointwise() {
		return f.stemCost(next, n)
	}
	p := f.pair(next, pool, n, 1, nil, nil, Epilogue{}, Epilogue{})
	count := min(ints.CeilDiv(ints.CeilDiv(p.channels, p.unit), p.splits)*p.unit, p.channels)
	strip := p.stripSize(p.parts, count) // which f computes, with or without padding
	c := p.stencilCost(p.parts, count).Plus(Cost{Work: strip * times(p.parts, f.in), Private: strip}).Plus(f.narrowingCost(p.W))
	if p.shortRows() {
		rows := ints.CeilDiv(p.rows(), p.parts)
		pixels := times(min(rows/p.oh+2, n), p.H, p.W) // of the images that a strip touches
		c = c.Plus(Cost{Private: min(pixels, times(p.W, p.height(rows))+times(rows/p.oh+1, p.W, p.height(1)+p.StrideH)) * float64(count)})
		c = c.Plus(f.narrowingCost(int(min(pixels, 1<<20))))
	}
	if pool > 1 { // a strip may have that many more rows, and their results are held
		c = c.Plus(c).Plus(Cost{Private: times(pool, p.ow, count) + float64(p.channels)})
	}
	c.Work *= float64(p.splits)
	return c.Plus(f.activationCost(strip * times(p.parts, p.splits))).Plus(next.activationCost(times(n, p.image)))
}

// Cost is the cost of MaxPool, or else AvgPool, on n images.
func (s PoolShape) Cost(n int, largest bool) Cost {
	if largest {
		w := s.window().sweep(n, s.Channels, nil)
		return w.stencilCost(w.poolParts(1), s.Channels)
	}
	return s.depthwise().Cost(n).Plus(Cost{Shared: times(s.Channels, s.KH, s.KW)})
}
