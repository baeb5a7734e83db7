package vision

import (
	"image"
	"sync"
)

// A resizer holds the buffers for resizing one image.
type resizer struct {
	x, y     axis // in stored orientation
	fx, fy   filter
	rows     rowReader
	filtered []uint32 // rows, filtered horizontally
	sums     []uint64 // two rows of the result before rounding
	stored   []byte   // the result before it is turned upright and padded
	pixels   []byte   // the result before normalisation
}

var resizers = sync.Pool{New: func() any { return new(resizer) }}

// resize writes img to dst as p describes. Both have been checked.
func (r *resizer) resize(dst []byte, img image.Image, p Preprocess) {
	size := img.Bounds().Size()
	width, height := p.scaled(size)
	r.x, r.y = centred(size.X, width, p.Width), centred(size.Y, height, p.Height)
	var o orientation
	if m, ok := img.(*oriented); ok {
		img, o = m.stored, m.orientation
	}

	// Walking dst by these strides visits its pixels in stored order.
	strideX, strideY := p.Channels, p.Channels*p.Width
	origin := r.x.margin*strideX + r.y.margin*strideY
	if o.transpose {
		r.x, r.y, strideX, strideY = r.y, r.x, strideY, strideX
	}
	if o.flipX {
		r.x, origin, strideX = r.x.mirrored(), origin+(r.x.count-1)*strideX, -strideX
	}
	if o.flipY {
		r.y, origin, strideY = r.y.mirrored(), origin+(r.y.count-1)*strideY, -strideY
	}

	n := r.x.count * r.y.count * p.Channels
	if o == (orientation{}) && n == len(dst) {
		r.scale(dst, img, p.Channels)
		return
	}
	r.stored = grow(r.stored, n)
	r.scale(r.stored, img, p.Channels)
	clear(dst)
	src := r.stored
	for y := range r.y.count {
		for x := range r.x.count {
			src = src[copy(dst[origin+y*strideY+x*strideX:], src[:p.Channels]):]
		}
	}
}

// scale writes the wanted part of the scaled image to dst. It rounds once, so the
// order of the axes does not matter, and a turned image gives the turned result.
func (r *resizer) scale(dst []byte, img image.Image, channels int) {
	r.rows.reset(img)
	defer r.rows.release()
	if r.x.scaled == r.x.stored && r.y.scaled == r.y.stored {
		r.cut(dst, channels)
		return
	}
	r.fx.set(r.x)
	r.fy.set(r.y)
	if r.y.scaled < r.y.stored {
		r.shrink(dst, r.x.count*channels)
	} else {
		r.enlarge(dst, r.x.count*channels)
	}
}

// cut copies the wanted part of an image that keeps its size.
func (r *resizer) cut(dst []byte, channels int) {
	for y := r.y.first; y < r.y.first+r.y.count; y++ {
		if channels == 1 {
			dst = dst[copy(dst, r.rows.grey(y)[r.x.first:][:r.x.count]):]
			continue
		}
		for _, p := range r.rows.colour(y)[r.x.first:][:r.x.count] {
			dst[0], dst[1], dst[2] = p.split()
			dst = dst[3:]
		}
	}
}

// filterRow fills dst with stored row y, filtered horizontally.
func (r *resizer) filterRow(dst []uint32, y int) {
	if len(dst) == r.x.count {
		r.fx.applyGrey(dst, r.rows.grey(y))
	} else {
		r.fx.applyColour(dst, r.rows.colour(y))
	}
}

// shrink makes rows of n values. Each stored row counts towards at most two of them.
func (r *resizer) shrink(dst []byte, n int) {
	r.filtered, r.sums = grow(r.filtered, n), grow(r.sums, 2*n)
	clear(r.sums)
	row, sums, nextSums := r.filtered, r.sums[:n], r.sums[n:]
	y := r.fy.taps[0].first
	for j, t := range r.fy.taps {
		next := r.fy.taps[min(j+1, len(r.fy.taps)-1)]
		for ; y < t.first+len(t.weights); y++ {
			r.filterRow(row, y)
			accumulate(sums, nextSums, row, t.weight(y), next.weight(y))
		}
		out := dst[j*n:][:len(sums)]
		for i, sum := range sums {
			out[i] = rounded(sum)
		}
		clear(sums)
		sums, nextSums = nextSums, sums
	}
}

func accumulate(a, b []uint64, row []uint32, wa, wb uint64) {
	a, b = a[:len(row)], b[:len(row)]
	for i, v := range row {
		a[i] += wa * uint64(v)
		b[i] += wb * uint64(v)
	}
}

// enlarge makes rows of n values. Each comes from at most two stored rows.
func (r *resizer) enlarge(dst []byte, n int) {
	r.filtered = grow(r.filtered, 2*n)
	above, below := r.filtered[:n], r.filtered[n:]
	y := r.fy.taps[0].first - 1 // the row in below
	for j, t := range r.fy.taps {
		for y < t.first+len(t.weights)-1 {
			y++
			above, below = below, above
			r.filterRow(below, y)
		}
		blend(dst[j*n:][:n], above, below, t.weight(y-1), t.weight(y))
	}
}

func blend(dst []byte, a, b []uint32, wa, wb uint64) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = rounded(wa*uint64(a[i]) + wb*uint64(b[i]))
	}
}

func rounded(sum uint64) byte { return byte(min((sum+1<<(2*weightBits-1))>>(2*weightBits), 255)) }
