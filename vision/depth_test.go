package vision

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"testing"

	"github.com/quern/quern/internal/testing/must"
)

// deepened copies m into dst, with each sample as convert gives it.
func deepened(dst draw.Image, m image.Image, convert func(level uint16) uint16) draw.Image {
	for y := range m.Bounds().Dy() {
		for x := range m.Bounds().Dx() {
			c := color.RGBAModel.Convert(m.At(x, y)).(color.RGBA)
			dst.Set(x, y, color.RGBA64{convert(uint16(c.R)), convert(uint16(c.G)), convert(uint16(c.B)), maxSample})
		}
	}
	return dst
}

func TestSixteenBitsReadAsTheirEightBitCopy(t *testing.T) {
	box := image.Rect(0, 0, 40, 30)
	colour, grey, dim, dark := image.NewRGBA(box), image.NewGray(box), image.NewGray(box), image.NewGray(box)
	draw.Draw(colour, box, image.White, image.Point{}, draw.Src)
	draw.Draw(colour, box, noise(1, 40, 30), image.Point{}, draw.Over)
	draw.Draw(grey, box, colour, image.Point{}, draw.Src)
	for i, v := range grey.Pix {
		dim.Pix[i], dark.Pix[i] = v/8, v/32
	}
	for name, c := range map[string]struct {
		copy         image.Image
		gain, offset uint16
		p            Preprocess
	}{
		"8 bits":           {copy: grey, gain: 1},
		"10 bits":          {copy: grey, gain: 4},
		"12 bits":          {copy: grey, gain: 16},
		"12-bit colour":    {copy: colour, gain: 16},
		"16 bits":          {copy: colour, gain: 256},
		"dark and widened": {copy: dark, gain: 257},
		"dim, on record":   {copy: dim, gain: 16, p: Preprocess{Range: Range{White: 4095}}},
		"a band":           {copy: grey, gain: 4, offset: 32768, p: Preprocess{Range: Range{32768, 33791}}},
		"a model that learnt from the upper byte": {copy: dark, gain: 256, p: Preprocess{Mean: []float32{0.02}, Std: []float32{0.01}}},
	} {
		c.p.Channels, c.p.Width, c.p.Height = 1, box.Dx(), box.Dy()
		kinds := []draw.Image{image.NewRGBA64(box), image.NewNRGBA64(box), image.NewGray16(box)}
		if c.copy == colour {
			c.p.Channels, kinds = 3, kinds[:2]
		}
		want := pixels(t, c.p, c.copy)
		for _, m := range kinds {
			deepened(m, c.copy, func(v uint16) uint16 { return c.offset + c.gain*v }).Set(0, 0, color.Gray16{Y: 60000}) // a hot pixel
			if name == "dark and widened" {
				m.Set(0, 0, color.White)
			}
			files := encodings(t, m)
			for _, file := range [][]byte{files["PNG"], files["TIFF"]} {
				img, err := Decode(file)
				must.Succeed(t, err)
				for _, img := range []image.Image{img, plain{img}} {
					if got := pixels(t, c.p, img); !bytes.Equal(got[3:], want[3:]) {
						t.Errorf("%s as %T: got %v, want %v", name, m, got[3:9], want[3:9])
					}
				}
			}
		}
	}
}

func TestAlphaMayHaveFewBitsToo(t *testing.T) {
	m := image.NewNRGBA64(image.Rect(0, 0, 3, 1))
	for x, a := range []uint16{4095, maxSample, 0} {
		m.SetNRGBA64(x, 0, color.NRGBA64{1600, 1600, 1600, a})
	}
	if got := pixels(t, Preprocess{Channels: 1, Width: 3, Height: 1}, m); !bytes.Equal(got, []byte{100, 100, 255}) {
		t.Errorf("got %v", got)
	}
}
