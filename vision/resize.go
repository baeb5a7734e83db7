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
	filtered []uint32 // one row, filtered horizontally
	sums     []uint64 // the result before rounding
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

// scale writes the wanted part of the scaled image to dst.
func (r *resizer) scale(dst []byte, img image.Image, channels int) {
	r.rows.reset(img, channels)
	defer r.rows.release()
	if r.x.scaled == r.x.stored && r.y.scaled == r.y.stored {
		for y := range r.y.count {
			dst = dst[copy(dst, r.rows.row(r.y.first + y)[r.x.first*channels:][:r.x.count*channels]):]
		}
		return
	}
	r.fx.set(r.x)
	r.fy.set(r.y)
	r.filter(dst, channels)
}

// filter applies fx and fy to the rows. It rounds once, so the order of the axes
// does not matter, and a turned image gives the turned result.
func (r *resizer) filter(dst []byte, channels int) {
	n := len(r.fx.taps) * channels
	r.filtered = grow(r.filtered, n)
	r.sums = grow(r.sums, n*len(r.fy.taps))
	clear(r.sums)

	open := 0 // the first output row that still lacks samples
	for y, end := r.fy.span(); y < end; y++ {
		r.fx.apply(r.filtered, r.rows.row(y), channels)
		for j := open; j < len(r.fy.taps) && r.fy.taps[j].first <= y; j++ {
			t := r.fy.taps[j]
			if y-t.first >= len(t.weights) {
				open++
				continue
			}
			w, sums := uint64(t.weights[y-t.first]), r.sums[j*n:][:len(r.filtered)]
			for i, v := range r.filtered {
				sums[i] += w * uint64(v)
			}
		}
	}
	for i, sum := range r.sums {
		dst[i] = byte(min((sum+1<<(2*weightBits-1))>>(2*weightBits), 255))
	}
}
