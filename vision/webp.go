package vision

import (
	"image"
	"io"
	"math"

	"golang.org/x/image/webp"
)

// decodeWebP corrects the colours of lossy WebP. Its samples have video range,
// 16 to 235, but the decoder hands them over in image.YCbCr, which has full range.
func decodeWebP(r io.Reader) (image.Image, error) {
	img, err := webp.Decode(r)
	switch m := img.(type) {
	case *image.YCbCr:
		toFullRange(m)
	case *image.NYCbCrA:
		toFullRange(&m.YCbCr)
	}
	return img, err
}

func toFullRange(m *image.YCbCr) {
	rescale(m.Y, 16, 0, 255.0/219)
	rescale(m.Cb, 128, 128, 255.0/224)
	rescale(m.Cr, 128, 128, 255.0/224)
}

// rescale replaces each sample v with (v-from)*gain + to.
func rescale(samples []byte, from, to, gain float64) {
	var table [256]byte
	for v := range table {
		table[v] = byte(min(max(math.Round((float64(v)-from)*gain)+to, 0), 255))
	}
	for i, v := range samples {
		samples[i] = table[v]
	}
}
