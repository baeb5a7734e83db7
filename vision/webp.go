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
		// Alpha has to be applied before resizing, so resizing cannot interpolate the colour.
		size := m.Rect.Size()
		m.Cb, m.Cr = upsample(m.Cb, m.CStride, size), upsample(m.Cr, m.CStride, size)
		m.CStride, m.SubsampleRatio = size.X, image.YCbCrSubsampleRatio444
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

// upsample interpolates a plane of half the width and height to full size.
func upsample(plane []byte, stride int, size image.Point) []byte {
	// second returns the second nearest sample to pixel i of n.
	second := func(i, n int) int { return min(max(i/2+i%2*2-1, 0), (n-1)/2) }
	full := make([]byte, 0, size.X*size.Y)
	for y := range size.Y {
		near, far := plane[y/2*stride:], plane[second(y, size.Y)*stride:]
		for x := range size.X {
			a, b := x/2, second(x, size.X)
			full = append(full, byte((9*int(near[a])+3*int(near[b])+3*int(far[a])+int(far[b])+8)/16))
		}
	}
	return full
}
