package vision

import (
	"image"
	"image/color"
)

// A rowReader presents any image as rows of 8-bit grey or RGB pixels, laid over white.
type rowReader struct {
	img      image.Image
	channels int
	palette  [256][3]byte
	chroma   []uint32
	buf      []byte
}

func (r *rowReader) reset(img image.Image, channels int) {
	r.img, r.channels = img, channels
	r.buf = grow(r.buf, 3*img.Bounds().Dx())
	if m, ok := img.(*image.Paletted); ok {
		clear(r.palette[:])
		for i, c := range m.Palette[:min(len(m.Palette), len(r.palette))] {
			r.palette[i] = overWhite(c.RGBA())
		}
	}
}

// release keeps a pooled reader from holding on to a large image.
func (r *rowReader) release() { r.img = nil }

// row returns row y, counted from the top of the image. It is valid until the next call.
func (r *rowReader) row(y int) []byte {
	b := r.img.Bounds()
	if m, ok := r.img.(*image.Gray); ok && r.channels == 1 {
		return m.Pix[y*m.Stride:][:b.Dx()]
	}
	if m, ok := r.img.(*image.YCbCr); ok && r.channels == 1 {
		return m.Y[y*m.YStride:][:b.Dx()]
	}
	r.readRGB(b, y)
	if r.channels == 3 {
		return r.buf
	}
	for x := range b.Dx() { // luma as in ITU-R BT.601
		px := r.buf[3*x : 3*x+3]
		r.buf[x] = byte((19595*uint32(px[0]) + 38470*uint32(px[1]) + 7471*uint32(px[2]) + 1<<15) >> 16)
	}
	return r.buf[:b.Dx()]
}

func (r *rowReader) readRGB(b image.Rectangle, y int) {
	set := func(x int, c [3]byte) {
		px := r.buf[3*x : 3*x+3]
		px[0], px[1], px[2] = c[0], c[1], c[2]
	}
	switch m := r.img.(type) {
	case *image.Gray:
		for x, v := range m.Pix[y*m.Stride:][:b.Dx()] {
			set(x, [3]byte{v, v, v})
		}
	case *image.Paletted:
		for x, v := range m.Pix[y*m.Stride:][:b.Dx()] {
			set(x, r.palette[v])
		}
	case *image.YCbCr:
		r.readYCbCr(m, y)
	case *image.NYCbCrA:
		r.readYCbCr(&m.YCbCr, y)
		for x, a := range m.A[y*m.AStride:][:b.Dx()] {
			set(x, overWhite(color.NRGBA{R: r.buf[3*x], G: r.buf[3*x+1], B: r.buf[3*x+2], A: a}.RGBA()))
		}
	case *image.RGBA:
		fromRGBA(r.buf, m.Pix[y*m.Stride:], true)
	case *image.NRGBA:
		fromRGBA(r.buf, m.Pix[y*m.Stride:], false)
	case image.RGBA64Image: // the remaining types of the standard library, without allocating
		for x := range b.Dx() {
			set(x, overWhite(m.RGBA64At(b.Min.X+x, b.Min.Y+y).RGBA()))
		}
	default:
		for x := range b.Dx() {
			set(x, overWhite(m.At(b.Min.X+x, b.Min.Y+y).RGBA()))
		}
	}
}

// fromRGBA fills dst with RGB pixels from the RGBA pixels of src.
func fromRGBA(dst, src []byte, premultiplied bool) {
	for ; len(dst) >= 3 && len(src) >= 4; dst, src = dst[3:], src[4:] {
		if src[3] == 0xff {
			dst[0], dst[1], dst[2] = src[0], src[1], src[2]
			continue
		}
		c := color.RGBA{R: src[0], G: src[1], B: src[2], A: src[3]}
		if premultiplied {
			*(*[3]byte)(dst) = overWhite(c.RGBA())
		} else {
			*(*[3]byte)(dst) = overWhite(color.NRGBA(c).RGBA())
		}
	}
}

// overWhite lays a premultiplied 16-bit colour over white.
func overWhite(r, g, b, a uint32) [3]byte {
	level := func(v uint32) byte { return byte(min(v+0xffff-a, 0xffff) >> 8) }
	return [3]byte{level(r), level(g), level(b)}
}
