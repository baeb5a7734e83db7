package vision

import (
	"image"
	"image/color"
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
	// Left of or above the origin, image.YCbCr spaces its colour samples unevenly.
	if m, ok := img.(*image.YCbCr); ok && m.Rect.Min.X >= 0 && m.Rect.Min.Y >= 0 {
		r.scaleYCbCr(dst, m, channels)
		return
	}
	r.rows.reset(img, channels)
	defer r.rows.release()
	if r.x.scaled == r.x.stored && r.y.scaled == r.y.stored {
		for y := range r.y.count {
			dst = dst[copy(dst, r.rows.row(r.y.first + y)[r.x.first*channels:][:r.x.count*channels]):]
		}
		return
	}
	r.fx.set(r.x, 1, 0)
	r.fy.set(r.y, 1, 0)
	r.filter(dst, 1, channels, r.rows.row)
}

// scaleYCbCr scales each plane of a JPEG by itself and converts only the result
// to RGB. That is less work, and it interpolates colour as libjpeg does, where
// image.YCbCr would repeat it in blocks.
func (r *resizer) scaleYCbCr(dst []byte, m *image.YCbCr, channels int) {
	r.fx.set(r.x, 1, 0)
	r.fy.set(r.y, 1, 0)
	r.filter(dst, channels, 1, func(y int) []byte { return m.Y[y*m.YStride:] })
	if channels == 1 {
		return
	}
	step := chromaStep(m.SubsampleRatio)
	r.fx.set(r.x, step.X, m.Rect.Min.X%step.X)
	r.fy.set(r.y, step.Y, m.Rect.Min.Y%step.Y)
	r.filter(dst[1:], 3, 1, func(y int) []byte { return m.Cb[y*m.CStride:] })
	r.filter(dst[2:], 3, 1, func(y int) []byte { return m.Cr[y*m.CStride:] })
	for px := dst; len(px) >= 3; px = px[3:] {
		px[0], px[1], px[2] = color.YCbCrToRGB(px[0], px[1], px[2])
	}
}

// filter applies fx and fy to an image given row by row, and writes every
// stride-th byte of dst. It rounds once, so the order of the axes does not matter.
func (r *resizer) filter(dst []byte, stride, channels int, row func(y int) []byte) {
	n := len(r.fx.taps) * channels
	r.filtered = grow(r.filtered, n)
	r.sums = grow(r.sums, n*len(r.fy.taps))
	clear(r.sums)

	open := 0 // the first output row that still lacks samples
	for y, end := r.fy.span(); y < end; y++ {
		r.fx.apply(r.filtered, row(y), channels)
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
		dst[i*stride] = byte(min((sum+1<<(2*weightBits-1))>>(2*weightBits), 255))
	}
}

// chromaStep returns how many pixels share a colour sample, across and down.
func chromaStep(ratio image.YCbCrSubsampleRatio) image.Point {
	switch ratio {
	case image.YCbCrSubsampleRatio422:
		return image.Pt(2, 1)
	case image.YCbCrSubsampleRatio420:
		return image.Pt(2, 2)
	case image.YCbCrSubsampleRatio440:
		return image.Pt(1, 2)
	case image.YCbCrSubsampleRatio411:
		return image.Pt(4, 1)
	case image.YCbCrSubsampleRatio410:
		return image.Pt(4, 2)
	default:
		return image.Pt(1, 1)
	}
}
