package imagefile

import (
	"bytes"
	"cmp"
	"image"
	"image/color"
	"slices"

	"github.com/quern/quern/internal/metal/ints"
)

// A layout says how a row of a file holds its pixels.
type layout struct {
	colours int // 1 for grey or a palette, 3 for RGB, 4 for inks
	samples int // in a pixel: the colours, then any alpha, then any others
	depth   int // bits in a sample, from 1 to 16, highest first
	white   int // the largest sample, if that is not all bits

	alpha, premultiplied bool
	inverted             bool // zero is white
	palette              color.Palette
	key                  []byte // a colour that is transparent, as 16-bit samples
}

// rowBytes returns the length of a row of n samples.
func (l *layout) rowBytes(n int) int { return (n*l.depth + 7) / 8 }

// newImage returns the kind of image that holds such pixels, and its bytes.
func (l *layout) newImage(width, height int) (image.Image, []byte) {
	rect, deep, grey := image.Rect(0, 0, width, height), l.depth > 8, l.colours == 1 && !l.alpha && l.key == nil
	switch straight := l.alpha && !l.premultiplied || l.key != nil; {
	case l.palette != nil:
		m := image.NewPaletted(rect, l.palette)
		return m, m.Pix
	case l.colours == 4:
		m := image.NewCMYK(rect)
		return m, m.Pix
	case grey && deep:
		m := image.NewGray16(rect)
		return m, m.Pix
	case grey:
		m := image.NewGray(rect)
		return m, m.Pix
	case straight && deep:
		m := image.NewNRGBA64(rect)
		return m, m.Pix
	case straight:
		m := image.NewNRGBA(rect)
		return m, m.Pix
	case deep:
		m := image.NewRGBA64(rect)
		return m, m.Pix
	}
	m := image.NewRGBA(rect)
	return m, m.Pix
}

func (l *layout) model() color.Model {
	m, _ := l.newImage(0, 0)
	return m.ColorModel()
}

// newPalette returns the n colours that entry gives, and black for any index beyond them.
func newPalette(n int, entry func(i int) color.Color) color.Palette {
	palette := slices.Repeat(color.Palette{color.RGBA{A: 0xff}}, 256)
	for i := range min(n, len(palette)) {
		palette[i] = entry(i)
	}
	return palette
}

// rgbPalette reads colours of three bytes.
func rgbPalette(table []byte) color.Palette {
	return newPalette(len(table)/3, func(i int) color.Color { return color.RGBA{table[3*i], table[3*i+1], table[3*i+2], 0xff} })
}

// A raster is an image that is being filled with rows of a layout.
type raster struct {
	layout
	image   image.Image
	pix     []byte
	width   int
	pixel   int    // bytes in a pixel of the image
	sources []int  // for each of those, its place in a widened pixel of the file, or opaque
	size    int    // bytes in a widened sample
	wide    []byte // the latest row, widened
}

const opaque = -1

func newRaster(l layout, width, height int) *raster {
	r := &raster{layout: l, width: width, size: ints.CeilDiv(l.depth, 8)}
	r.image, r.pix = l.newImage(width, height)
	r.pixel = int(pixelBytes(r.image.ColorModel()))
	channels := []int{0, 1, 2, 3}
	switch {
	case r.pixel == r.size:
		channels = channels[:1]
	case l.colours == 1:
		channels = []int{0, 0, 0, 1}
	}
	for _, c := range channels {
		for b := range r.pixel / len(channels) {
			if c == l.colours && !l.alpha {
				r.sources = append(r.sources, opaque)
			} else {
				r.sources = append(r.sources, c*r.size+b)
			}
		}
	}
	if l.key != nil {
		r.key = nil
		for _, at := range r.sources[:3*r.size] {
			v := r.scaled(uint32(be.Uint16(l.key[at/r.size*2:])) & (1<<l.depth - 1))
			r.key = append(r.key, byte(v>>(8*(r.size-1-at%r.size))))
		}
	}
	return r
}

// scaled takes a sample to the whole range of its bytes.
func (r *raster) scaled(v uint32) uint32 {
	white, full := uint32(cmp.Or(r.white, 1<<r.depth-1)), uint32(1)<<(8*r.size)-1
	if r.palette != nil || white == full {
		return v
	}
	return (min(v, white)*full + white/2) / white
}

// widen returns a row's first n samples as whole bytes, highest first.
func (r *raster) widen(row []byte, n int) []byte {
	if r.white == 0 && r.depth%8 == 0 {
		return row[:n*r.size]
	}
	r.wide = slices.Grow(r.wide[:0], n*r.size)[:n*r.size]
	var bits, last, scaled uint32
	for i, held, next := 0, 0, 0; i < n; i++ {
		for ; held < r.depth; held, next = held+8, next+1 {
			bits = bits<<8 | uint32(row[next])
		}
		held -= r.depth
		if v := bits >> held & (1<<r.depth - 1); v != last { // runs spare the division
			last, scaled = v, r.scaled(v)
		}
		if r.size == 1 {
			r.wide[i] = byte(scaled)
		} else {
			be.PutUint16(r.wide[2*i:], uint16(scaled))
		}
	}
	return r.wide
}

// A run is n pixels of a row of the image, from (x, y) on and step apart.
type run struct{ x, y, n, step int }

// put sets a run to a row of whole pixels.
func (r *raster) put(to run, row []byte) {
	row = r.widen(row, to.n*r.samples)
	dst := r.pix[(to.y*r.width+to.x)*r.pixel:]
	switch plain := to.step == 1 && !r.inverted && r.key == nil; {
	case plain && r.samples*r.size == r.pixel && r.sources[r.pixel-1] == r.pixel-1:
		copy(dst, row)
	case plain && r.colours == 3 && r.samples == 3 && r.size == 1:
		for ; len(row) > 3; dst, row = dst[4:], row[3:] {
			le.PutUint32(dst, le.Uint32(row)|0xff<<24)
		}
		dst[0], dst[1], dst[2], dst[3] = row[0], row[1], row[2], 0xff
	default:
		r.spread(to, row, 0, r.samples)
	}
}

// putPlane sets one sample of each pixel in a run.
func (r *raster) putPlane(to run, row []byte, sample int) {
	r.spread(to, r.widen(row, to.n), sample, 1)
}

// spread sets a run from a widened row, which has count samples of each pixel from the first on.
func (r *raster) spread(to run, row []byte, first, count int) {
	dst, step, stride := r.pix[(to.y*r.width+to.x)*r.pixel:], to.step*r.pixel, count*r.size
	for b, source := range r.sources {
		var flip byte
		if r.inverted && source < r.colours*r.size {
			flip = 0xff
		}
		if at := source - first*r.size; source == opaque {
			for i := range to.n {
				dst[i*step+b] = 0xff
			}
		} else if 0 <= at && at < stride {
			for i := range to.n {
				dst[i*step+b] = row[i*stride+at] ^ flip
			}
		}
	}
	for i := 0; r.key != nil && i < to.n; i++ {
		if alpha, ok := bytes.CutPrefix(dst[i*step:][:r.pixel], r.key); ok {
			clear(alpha)
		}
	}
}
