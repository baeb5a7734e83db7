package vision

import (
	"cmp"
	"image"
	"image/color"
	"iter"
	"slices"

	"github.com/quern/quern/internal/metal/ints"
)

// A Range says which samples of a 16-bit image are black and white. Microscopes and
// X-ray detectors fill only 8 to 14 of the bits, and their files do not tell how many.
type Range struct {
	Black uint16 `json:"black,omitempty"`
	White uint16 `json:"white"`
}

const maxSample = 0xffff

// AllBits is the Range of images that use all 16 bits.
var AllBits = Range{White: maxSample}

// RangeOf returns about the darkest and the brightest sample of a 16-bit image, and false
// for any other. It passes over dead and hot pixels: the outer thousandths, and 65,535.
//
// It returns all 16 bits for an image that was widened from 8, and if p has no narrower Range
// but the Mean and Std of nearly black images, which its model must have learnt from.
func (p Preprocess) RangeOf(img image.Image) (Range, bool) {
	img = unwrap(img).stored
	if !isDeep(img) {
		return Range{}, false
	}
	if cmp.Or(p.Range, AllBits) == AllBits && p.expectsDark() {
		return AllBits, true
	}
	const grid, step = 512, 16 // the most pixels to look at along a side; the width of a bin
	var bins [maxSample/step + 1]int32
	var count int32
	var first uint16
	widened, varied := true, false // from 8 bits, by repeating each byte
	b := img.Bounds()
	for y := b.Min.Y; y < b.Max.Y; y += b.Dy()/grid + 1 {
		for x := b.Min.X; x < b.Max.X; x += b.Dx()/grid + 1 {
			c := deepAt(img, x, y)
			for _, v := range [...]uint16{c.R, c.G, c.B} {
				if v == maxSample || c.A == 0 {
					continue
				}
				if count++; first == 0 {
					first = v
				}
				bins[v/step]++
				widened, varied = widened && v%0x101 == 0, varied || v != 0 && v != first
			}
		}
	}
	if widened && varied {
		return AllBits, true
	}
	// outermost returns the bin that is reached once the strays have been passed.
	outermost := func(bins iter.Seq2[int, int32]) uint16 {
		strays := min(max(count/1000, 6), count/8) // at least two pixels, unless the image is tiny
		for i, n := range bins {
			if strays -= n; strays < 0 {
				return uint16(i)
			}
		}
		return 0
	}
	return Range{step * outermost(slices.All(bins[:])), step*outermost(slices.Backward(bins[:])) + step - 1}, true
}

func isDeep(img image.Image) bool {
	m := img.ColorModel()
	return m == color.Gray16Model || m == color.RGBA64Model || m == color.NRGBA64Model
}

// deepAt returns a pixel's samples as they are stored, premultiplied or not.
func deepAt(img image.Image, x, y int) color.RGBA64 {
	switch m := img.(type) {
	case *image.NRGBA64:
		return color.RGBA64(m.NRGBA64At(x, y))
	case image.RGBA64Image:
		return m.RGBA64At(x, y)
	}
	c := img.At(x, y)
	if c, ok := c.(color.NRGBA64); ok {
		return color.RGBA64(c)
	}
	return color.RGBA64Model.Convert(c).(color.RGBA64)
}

// rangeFor returns the range in which to read a 16-bit image. Without one on record,
// it is that of the usual depth that the image seems to have.
func (p Preprocess) rangeFor(img image.Image) Range {
	if p.Range != (Range{}) {
		return p.Range
	}
	used, _ := p.RangeOf(img)
	for _, white := range [...]uint16{1<<8 - 1, 1<<10 - 1, 1<<12 - 1} {
		if used.White <= white {
			return Range{White: white}
		}
	}
	return AllBits
}

// expectsDark reports whether p was measured on nearly black images, as it is for a
// model that learnt from the upper byte of 12-bit samples. A deviation of 1 is a blank's.
func (p Preprocess) expectsDark() bool {
	const dark = 1.0 / 16
	return len(p.Mean) > 0 && len(p.Std) > 0 && 0 < slices.Max(p.Mean) && slices.Max(p.Mean) < dark &&
		!slices.ContainsFunc(p.Std, func(v float32) bool { return v >= dark && v != 1 })
}

// A stretch takes a Range to the whole of 16 bits.
type stretch struct {
	black uint16
	gain  uint64 // in units of 2⁻¹⁶
}

func newStretch(r Range) stretch {
	return stretch{r.Black, uint64(ints.CeilDiv(maxSample<<16, int64(r.White-r.Black)))}
}

func (s stretch) of(v uint16) uint16 {
	return uint16(min(uint64(max(v, s.black)-s.black)*s.gain>>16, maxSample))
}

// read converts a row of a 16-bit image. Alpha is stretched too, since it may have as few bits.
func (s stretch) read(dst []byte, img image.Image, x, y int) {
	at, straight := img.Bounds().Min.Add(image.Pt(x, y)), img.ColorModel() == color.NRGBA64Model
	for i := range len(dst) / colourBytes {
		c := deepAt(img, at.X+i, at.Y)
		c = color.RGBA64{R: s.of(c.R), G: s.of(c.G), B: s.of(c.B), A: s.of(c.A)}
		if straight {
			setPixel(dst, i, overWhite(color.NRGBA64(c).RGBA()))
		} else {
			setPixel(dst, i, overWhite(c.RGBA()))
		}
	}
}
