package autograd

import (
	"slices"

	"github.com/quern/quern/internal/metal/parallel"
)

// A pool recycles a tape's memory, within a step and from one step to the next. It
// cuts blocks from slabs as large as the largest so far, and joins them again when
// they return. So the small maps of late layers make room for the gradients of
// early ones, and a small batch runs in a large one's memory.
type pool struct {
	all  []*slab
	free []block // in the order of their return

	largest       int  // slab ever made
	grew, outgrew bool // since the last reset it has made a slab; its largest yet
}

type slab struct {
	data []float32
	used int // the end of the last block lent since the last reset
}

// A block is a part of a slab. The zero block is no memory.
type block struct {
	slab   *slab
	lo, hi int
}

func (b block) exists() bool    { return b.slab != nil }
func (b block) len() int        { return b.hi - b.lo }
func (b block) data() []float32 { return b.slab.data[b.lo:b.hi:b.hi] }

// get lends at least n floats, from the smallest free block that has them. Among
// equals it takes the last returned, which is the likeliest to be in cache.
func (p *pool) get(n int) block {
	n = (n + parallel.Line - 1) &^ (parallel.Line - 1)
	// A small block would keep a slab from being whole again, so a growing pool gives it its own.
	tooSmall := func(slab int) bool { return p.grew && n < slab/16 }
	best := -1
	for i, b := range slices.Backward(p.free) {
		if b.len() >= n && !tooSmall(len(b.slab.data)) && (best < 0 || b.len() < p.free[best].len()) {
			if best = i; b.len() == n {
				break
			}
		}
	}
	if best < 0 {
		if n > p.largest {
			p.largest, p.outgrew = n, true
		}
		best, p.grew = len(p.free), true
		size := p.largest
		if tooSmall(size) {
			size = n
		}
		s := &slab{data: parallel.Alloc(size)}
		p.all, p.free = append(p.all, s), append(p.free, block{s, 0, size})
	}
	rest := &p.free[best]
	b := block{rest.slab, rest.lo, rest.lo + n}
	b.slab.used = max(b.slab.used, b.hi)
	if rest.lo = b.hi; rest.len() == 0 {
		p.free = slices.Delete(p.free, best, best+1)
	}
	return b
}

// put takes back b, if it exists.
func (p *pool) put(b block) {
	if !b.exists() {
		return
	}
	p.free = slices.DeleteFunc(p.free, func(f block) bool {
		touches := f.slab == b.slab && (f.hi == b.lo || f.lo == b.hi)
		if touches {
			b.lo, b.hi = min(b.lo, f.lo), max(b.hi, f.hi)
		}
		return touches
	})
	p.free = append(p.free, b)
}

// reset takes back every block, and keeps leftovers from piling up as batches
// grow. A step that needed new slabs drops those that it left unused, and the
// largest step so far also the older ones that it did not fill.
func (p *pool) reset() {
	p.all = slices.DeleteFunc(p.all, func(s *slab) bool {
		return p.grew && s.used == 0 || p.outgrew && s.used < len(s.data) && len(s.data) < p.largest
	})
	clear(p.free)
	p.free, p.grew, p.outgrew = p.free[:0], false, false
	for _, s := range p.all {
		s.used = 0
		p.free = append(p.free, block{s, 0, len(s.data)})
	}
}
