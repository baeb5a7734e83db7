package vision

import (
	"encoding/binary"
	"image"
	"io"
	"math"

	"golang.org/x/image/webp"
)

// webpChunk returns the first chunk of a kind, or nil.
func webpChunk(file []byte, kind string) []byte {
	for rest := file[12:]; len(rest) >= 8; {
		chunk, after := cut(rest[8:], uint64(binary.LittleEndian.Uint32(rest[4:])))
		if string(rest[:4]) == kind {
			return chunk
		}
		_, rest = cut(after, uint64(len(chunk)%2)) // chunks start at even offsets
	}
	return nil
}

func webpEXIF(file []byte) []byte { return webpChunk(file, "EXIF") }

func webpRefusal(file []byte) string {
	const animation = 2
	if flags := webpChunk(file, "VP8X"); len(flags) > 0 && flags[0]&animation != 0 {
		return "animated WebP"
	}
	return ""
}

// webpCost counts a lossless image, a lossy one, and the lossless plane that is its alpha.
func webpCost(file []byte, c image.Config) cost {
	memory, work := int64(0), int64(0)
	if webpChunk(file, "VP8 ") != nil {
		memory, work = 2, 30
	}
	if webpChunk(file, "VP8L") != nil || webpChunk(file, "ALPH") != nil {
		memory, work = memory+8, work+60
	}
	return perPixel(c, memory, work)
}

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
