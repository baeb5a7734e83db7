package vision

import (
	"image"
	"image/color"
)

// A pixel holds 8 bits each of green, red and blue, from bits 0, 16 and 32, so that
// one operation works on all three.
type pixel uint64

func rgb(r, g, b byte) pixel { return pixel(g) | pixel(r)<<16 | pixel(b)<<32 }

func (p pixel) split() (r, g, b byte) { return byte(p >> 16), byte(p), byte(p >> 32) }

// A rowReader presents any image as rows of 8-bit grey or colour, laid over white.
// Rows count from the top of the image, and each is valid until the next is read.
type rowReader struct {
	img     image.Image
	palette [256]pixel
	chroma  []uint32
	pixels  []pixel
	lumas   []byte
}

func (r *rowReader) reset(img image.Image) {
	width := img.Bounds().Dx()
	r.img, r.pixels, r.lumas = img, grow(r.pixels, width), grow(r.lumas, width)
	if m, ok := img.(*image.Paletted); ok {
		clear(r.palette[:])
		for i, c := range m.Palette[:min(len(m.Palette), len(r.palette))] {
			r.palette[i] = overWhite(c.RGBA())
		}
	}
}

// release keeps a pooled reader from holding on to a large image.
func (r *rowReader) release() { r.img = nil }

func (r *rowReader) grey(y int) []byte {
	row := r.lumas
	switch m := r.img.(type) {
	case *image.Gray:
		return m.Pix[y*m.Stride:][:len(row)]
	case *image.YCbCr:
		return m.Y[y*m.YStride:][:len(row)]
	}
	for x, p := range r.colour(y) { // luma as in ITU-R BT.601
		red, green, blue := p.split()
		row[x] = byte((19595*uint32(red) + 38470*uint32(green) + 7471*uint32(blue) + 1<<15) >> 16)
	}
	return row
}

func (r *rowReader) colour(y int) []pixel {
	row, origin := r.pixels, r.img.Bounds().Min
	switch m := r.img.(type) {
	case *image.Gray:
		for x, v := range m.Pix[y*m.Stride:][:len(row)] {
			row[x] = rgb(v, v, v)
		}
	case *image.Paletted:
		for x, v := range m.Pix[y*m.Stride:][:len(row)] {
			row[x] = r.palette[v]
		}
	case *image.YCbCr:
		r.readYCbCr(m, y)
	case *image.NYCbCrA:
		r.readYCbCr(&m.YCbCr, y)
		for x, a := range m.A[y*m.AStride:][:len(row)] {
			red, green, blue := row[x].split()
			row[x] = overWhite(color.NRGBA{R: red, G: green, B: blue, A: a}.RGBA())
		}
	case *image.RGBA:
		fromRGBA(row, m.Pix[y*m.Stride:], true)
	case *image.NRGBA:
		fromRGBA(row, m.Pix[y*m.Stride:], false)
	case *image.CMYK:
		src := m.Pix[y*m.Stride:]
		for x := range row {
			ink := src[4*x : 4*x+4]
			row[x] = rgb(color.CMYKToRGB(ink[0], ink[1], ink[2], ink[3]))
		}
	case image.RGBA64Image: // the remaining types of the standard library, without allocating
		for x := range row {
			row[x] = overWhite(m.RGBA64At(origin.X+x, origin.Y+y).RGBA())
		}
	default:
		for x := range row {
			row[x] = overWhite(m.At(origin.X+x, origin.Y+y).RGBA())
		}
	}
	return row
}

func fromRGBA(row []pixel, src []byte, premultiplied bool) {
	for x := range row {
		px := src[4*x : 4*x+4]
		switch c := (color.RGBA{R: px[0], G: px[1], B: px[2], A: px[3]}); {
		case c.A == 0xff:
			row[x] = rgb(c.R, c.G, c.B)
		case premultiplied:
			row[x] = overWhite(c.RGBA())
		default:
			row[x] = overWhite(color.NRGBA(c).RGBA())
		}
	}
}

// overWhite lays a premultiplied 16-bit colour over white.
func overWhite(r, g, b, a uint32) pixel {
	level := func(v uint32) byte { return byte(min(v+0xffff-a, 0xffff) >> 8) }
	return rgb(level(r), level(g), level(b))
}
