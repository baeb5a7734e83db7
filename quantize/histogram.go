package quantize

import (
	"cmp"
	"math"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
)

const (
	binShift = 18 // leaves a float's sign, its exponent and five more bits
	bins     = 1 << (32 - binShift)
)

// A histogram counts a value's elements by the leading bits of their floats. So its bins are
// at most 3% wide whatever the range is, and one pass over the samples is enough.
type histogram struct {
	counts [bins]uint32
	peaks  []float32 // the largest magnitude in each call
	ends   [2]uint32 // the bits of the largest magnitude above zero, and below
}

// add counts x, or an even spread of it if it is long, and reports whether that was finite.
func (h *histogram) add(x []float32) bool {
	const enough, sign = 1 << 15, 1 << 31
	var ends [2]uint32
	step := len(x)/enough | 1
	for i := len(h.peaks) % step; i < len(x); i += step {
		b := math.Float32bits(x[i])
		h.counts[b>>binShift]++
		ends[b/sign] = max(ends[b/sign], b&^sign)
	}
	peak := math.Float32frombits(max(ends[0], ends[1]))
	h.peaks, h.ends = append(h.peaks, peak), [2]uint32{max(h.ends[0], ends[0]), max(h.ends[1], ends[1])}
	return finite(peak)
}

// A bound is a place where a range could end, and the squared error of clipping there.
type bound struct{ at, clipping float64 }

// levels returns the levels that give the least squared error, in the value itself or else in
// what an activation makes of it. So they leave out rare extremes, and where the function is flat.
func (h *histogram) levels(f kernel.Activation) graph.Quantize {
	above, gainAbove := h.bounds(0, f)
	below, gainBelow := h.bounds(1, f)
	best := func(side []bound, other bound) bound {
		cost := func(b bound) float64 { return b.clipping + (gainAbove+gainBelow)*square((b.at-other.at)/255)/12 }
		return slices.MinFunc(side, func(a, b bound) int { return cmp.Compare(cost(a), cost(b)) })
	}
	lo, hi := below[0], above[0]
	for range 3 {
		lo = best(below, hi)
		hi = best(above, lo)
	}
	l := kernel.LevelsOf(new(parallel.Scratch), []float32{float32(lo.at), float32(hi.at)})
	return graph.Quantize{Scale: l.Scale, Zero: l.Zero}
}

// bounds lists those on one side of zero, from the outermost in. The gain turns the variance
// of rounding into the squared error of all the elements on that side.
func (h *histogram) bounds(side int, f kernel.Activation) (list []bound, gain float64) {
	// Squared error alone would stretch the range for a few samples, if they lay far enough out.
	fence := 3 * quantile(slices.Clone(h.peaks), 0.9)
	var x, counts []float32
	for bin := h.ends[side] >> binShift; bin > 0; bin-- { // zero is always a level
		at, n := math.Float32frombits(bin<<binShift|1<<(binShift-1)), h.counts[side*bins/2+int(bin)]
		if bin == h.ends[side]>>binShift {
			at = math.Float32frombits(h.ends[side])
		}
		if n > 0 && (at <= fence || fence == 0) {
			x, counts = append(x, at*float32(1-2*side)), append(counts, float32(n))
		}
	}
	x, counts = append(x, 0), append(counts, 0)

	const nudge = 1.0 / 64
	y, beside := slices.Clone(x), slices.Clone(x)
	if f != nil {
		for i := range beside {
			beside[i] += nudge
		}
		f.Activate(y, new(parallel.Scratch))
		f.Activate(beside, new(parallel.Scratch))
	}
	var n, sum, squares float64 // of the results that lie further out
	for i, at := range x {
		y, count, slope := float64(y[i]), float64(counts[i]), 1.0
		if f != nil {
			slope = (float64(beside[i]) - y) / nudge
		}
		list = append(list, bound{float64(at), squares - 2*y*sum + n*y*y})
		n, sum, squares, gain = n+count, sum+count*y, squares+count*y*y, gain+count*slope*slope
	}
	return list, gain
}
