package vision

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"image/jpeg"
	"io"
	"iter"
)

// JPEG's markers. A frame's says how the image is coded.
const (
	baselineFrame    = 0xc0
	extendedFrame    = 0xc1
	progressiveFrame = 0xc2
	losslessFrame    = 0xc3
	arithmeticFrame  = 0xc9 // and the two after it
	firstRestart     = 0xd0
	endOfImage       = 0xd9
	startOfScan      = 0xda
	restartInterval  = 0xdd
	app1             = 0xe1
)

// jpegSegments yields each marker that has contents, and those. It passes over
// the coded data of scans, and over padding.
func jpegSegments(file []byte) iter.Seq2[byte, []byte] {
	return func(yield func(byte, []byte) bool) {
		for rest := file[2:]; ; {
			i := bytes.IndexByte(rest, 0xff)
			if i < 0 || len(rest) < i+4 || rest[i+1] == endOfImage {
				return
			}
			rest = rest[i+1:]
			marker := rest[0]
			if marker == 0 || marker == 0xff || marker&^7 == firstRestart {
				continue
			}
			var segment []byte
			segment, rest = cut(rest[1:], uint64(max(binary.BigEndian.Uint16(rest[1:]), 2)))
			if !yield(marker, segment[2:]) {
				return
			}
		}
	}
}

// jpegCodec explains a valid file that package jpeg takes for a damaged one: it
// miscounts restart intervals in the separate scans of a subsampled image.
func jpegCodec(file []byte) codec {
	subsampled, restarts := false, false
	for marker, segment := range jpegSegments(file) {
		if marker == startOfScan && !subsampled {
			break
		}
		subsampled = subsampled || marker == progressiveFrame && len(segment) > 9 && segment[7] != 0x11
		restarts = restarts || marker == restartInterval && string(segment) != "\x00\x00"
	}
	return func(r io.Reader) (image.Image, error) {
		img, err := jpeg.Decode(r)
		if subsampled && restarts && errors.As(err, new(jpeg.FormatError)) {
			err = unsupported{errors.New("restart markers in a progressive image with subsampled colour are not supported: jpegtran removes them without loss")}
		}
		return img, err
	}
}

func jpegEXIF(file []byte) []byte {
	for marker, segment := range jpegSegments(file) {
		if marker == startOfScan {
			break
		} else if marker == app1 && bytes.HasPrefix(segment, []byte(exifPrefix)) {
			return segment
		}
	}
	return nil
}

func jpegRefusal(file []byte) string {
	for marker, segment := range jpegSegments(file) {
		switch marker {
		case baselineFrame, extendedFrame, progressiveFrame:
			if len(segment) > 0 && segment[0] == 12 {
				return "12-bit JPEG"
			}
			return ""
		case losslessFrame:
			return "lossless JPEG"
		case arithmeticFrame, arithmeticFrame + 1, arithmeticFrame + 2:
			return "arithmetic-coded JPEG"
		}
	}
	return ""
}

// jpegCost counts the samples of each component, and how often scans visit them.
func jpegCost(file []byte, c image.Config) cost {
	var samples [256]int64 // by the component's identifier
	var all, scanned int64
	progressive := false
	for marker, segment := range jpegSegments(file) {
		switch {
		case baselineFrame <= marker && marker <= progressiveFrame && all == 0: // which the decoder has checked
			progressive = marker == progressiveFrame
			components := segment[6:]
			across, down := int64(components[1]>>4), int64(components[1]&15)
			units := ceilDiv(int64(c.Width), 8*across) * ceilDiv(int64(c.Height), 8*down)
			for ; len(components) >= 3; components = components[3:] {
				samples[components[0]] = 64 * units * int64(components[1]>>4) * int64(components[1]&15)
				all += samples[components[0]]
			}
		case marker == startOfScan:
			for i := 1; i < len(segment)-3; i += 2 {
				scanned += samples[segment[i]]
			}
		}
	}

	total := cost{all, 5 * scanned}
	if progressive { // all coefficients are kept, as int32, and transformed at the end
		total = cost{5 * all, 5*all + 2*scanned}
	}
	if c.ColorModel != color.YCbCrModel && c.ColorModel != color.GrayModel { // the planes are then interleaved
		extra := perPixel(c, 4, 15)
		total.memory, total.work = total.memory+extra.memory, total.work+extra.work
	}
	return total
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
