package autograd

import (
	"slices"

	"github.com/quern/quern/internal/parallel"
)

// A block is memory that a pool lends.
type block struct {
	data []float32
	used int // the most floats asked of it since the last reset
}

// A pool recycles a tape's memory, within a step and from one step to the next.
type pool struct {
	all  []*block
	free []*block // in the order of their return

	largest       int  // block ever made
	grew, outgrew bool // since the last reset it has made a block; its largest yet
}

// get lends the smallest free block of at least n floats, so that a small batch
// runs in a large one's memory. Among equals it takes the last returned, which
// is the likeliest to be in cache.
func (p *pool) get(n int) *block {
	best := -1
	for i, b := range slices.Backward(p.free) {
		if len(b.data) >= n && (best < 0 || len(b.data) < len(p.free[best].data)) {
			if best = i; len(b.data) == n {
				break
			}
		}
	}
	if best < 0 {
		b := &block{parallel.Alloc(n), n}
		p.all, p.grew = append(p.all, b), true
		if n > p.largest {
			p.largest, p.outgrew = n, true
		}
		return b
	}
	b := p.free[best]
	p.free, b.used = slices.Delete(p.free, best, best+1), max(b.used, n)
	return b
}

// put takes back b, unless it is nil.
func (p *pool) put(b *block) {
	if b != nil {
		p.free = append(p.free, b)
	}
}

// reset takes back every block, and keeps leftovers from piling up as batches
// grow. A step that needed new blocks drops those that it left unused, and the
// largest step so far also those that it did not fill.
func (p *pool) reset() {
	p.all = slices.DeleteFunc(p.all, func(b *block) bool {
		return p.grew && b.used == 0 || p.outgrew && b.used < len(b.data)
	})
	for _, b := range p.all {
		b.used = 0
	}
	clear(p.free)
	p.free, p.grew, p.outgrew = append(p.free[:0], p.all...), false, false
}
