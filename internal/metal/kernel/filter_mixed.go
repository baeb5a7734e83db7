package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A narrow filter is packed in 16 bits. Each run of taps that is one sum ends in a row of scales:
// all the taps, a phase of the input's gradient, or one of Winograd's points.

// narrowing returns p in 16 bits, if those are faster for n images of s. Fewer inputs would be
// narrowed in vectors that are mostly empty.
func (p packed) narrowing(s *ConvShape, n int, kept bool) packed {
	oh, ow := s.Window.Out()
	rows, terms := n*oh*ow, p.taps*p.in
	if p.method == winograd {
		rows, terms = n*ints.CeilDiv(oh, tileSide)*ints.CeilDiv(ow, tileSide), p.in
	}
	if kept {
		rows = 0
	}
	p.narrow = (p.in >= line/2 || p.in == s.In && s.hasLongRuns()) && s.Precision.narrows(rows, p.out, terms)
	return p
}

// hasLongRuns reports whether each row of taps reads one run of memory, which fills a vector.
func (s *ConvShape) hasLongRuns() bool { return s.Groups == 1 && s.DilationW == 1 && s.KW*s.In >= line }

// weights returns a group's balance.left, for one tap after another. They follow the panels.
func (p *packed) weights(group int) []float32 {
	return p.panels(p.groups, 0)[group*p.taps*p.in:][:p.taps*p.in]
}

// balance sets p's weights from the OIHW filter w, and returns their inverses.
func (p *packed) balance(r *parallel.Runner, w []float32, backward bool) []float32 {
	terms := p.taps * p.in
	b := balance{p.panels(p.groups, 0)[:p.groups*terms], r.Floats(p.groups * terms)}
	for group := range p.groups {
		lengths, w := p.weights(group), w[group*terms*p.out:]
		if backward {
			measure(r, lengths[:p.in], Matrix{w, p.taps * p.out, 1}, p.taps*p.out)
		} else {
			byTap := b.right[:terms]
			measure(r, byTap, Matrix{w, 1, terms}, p.out)
			simd.Affine(byTap, byTap, 1/simd.Gain, 0)
			(&simd.Source{Data: byTap, Height: p.in, Width: p.taps, Stride: p.taps}).RowLengths(lengths)
		}
		simd.CopyRows(lengths[p.in:], p.in, lengths, 0, p.taps-1, p.in)
	}
	b.complete()
	return b.right
}

// narrowSums packs src, whose rows are the taps of one input after another.
func (p *filterPacking) narrowSums(s *parallel.Scratch, dst []float32, stride int, src simd.Source) {
	phases, first, rows := p.phases, 0, s.Ints(p.taps*p.in)
	if phases == nil {
		phases = []int{p.taps}
	}
	for _, taps := range phases {
		for t := range taps {
			for i, tap := 0, p.tap(first+t); i < p.in; i++ {
				rows[t*p.in+i] = (i*p.taps + tap) * src.Width
			}
		}
		src.Rows, src.Height = rows, taps*p.in
		src.NarrowColumns(dst[first*p.tapRows()*stride:], stride)
		first += taps
	}
}

// multiply runs a product with a group's panels, whose left operand is floats or, for a ByteFilter, bytes.
func (p *packed) multiply(s *parallel.Scratch, group int, whole *simd.Product) {
	if !p.narrow {
		whole.Run()
		return
	}
	src := simd.Source{Data: whole.A, Width: whole.K, Stride: whole.LDA, Taps: whole.Taps, Weights: p.weights(group)}
	blocks := ints.CeilDiv(whole.M, rowsAtOnce(rowStride(&src)))
	for i := range blocks {
		mark := s.Mark()
		lo, hi := spanOf(i, blocks, whole.M, tileRows)
		if src.Height = hi - lo; whole.Rows != nil {
			src.Rows = whole.Rows[lo:hi]
		} else {
			src.Data = whole.A[lo*whole.LDA:]
		}
		block := *whole
		block.C, block.Finish = whole.C[lo*whole.LDC:], shifted(whole.Finish, lo*whole.LDC, 0)
		// Narrowing would wait on memory, and the product would for its stores.
		block.Prefetch = prefetchShare(i, blocks, whole.Prefetch[:]...)
		if len(block.Prefetch[0]) == 0 && whole.Rows != nil {
			block.Prefetch[0] = beyond(whole.A, whole.Rows[lo], whole.Rows[hi-1]+whole.K)
		}
		if len(block.Prefetch[1]) == 0 && whole.LDC == whole.N {
			block.Prefetch[1] = beyond(whole.C, lo*whole.N, hi*whole.N)
		}
		narrowGathered(s, &block, &src)
		block.Run()
		s.Release(mark)
	}
}

// beyond returns the floats that follow x[lo:hi], as many as those unless that would crowd the cache.
func beyond(x []float32, lo, hi int) []float32 {
	return x[hi:min(2*hi-lo, hi+simd.L2()/4, len(x))]
}

// rowsAtOnce returns how many narrowed rows of so many words stay in cache while the panels pass.
func rowsAtOnce(words int) int { return min(max(simd.L2()/8/words, 2*tileRows), 10*tileRows) }
