package vision

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
)

// An orientation finds the stored pixel behind an upright one: swap x and y if
// transpose is set, then count each flipped axis from its far end.
type orientation struct{ transpose, flipX, flipY bool }

// orientations is indexed by the value of the EXIF tag.
var orientations = [...]orientation{
	2: {flipX: true},
	3: {flipX: true, flipY: true},
	4: {flipY: true},
	5: {transpose: true},
	6: {transpose: true, flipY: true},
	7: {transpose: true, flipX: true, flipY: true},
	8: {transpose: true, flipX: true},
}

// oriented shows a stored image upright. Nothing is copied: resizing reads the
// stored pixels and turns only its much smaller result.
type oriented struct {
	stored image.Image
	orientation
}

func (m *oriented) ColorModel() color.Model { return m.stored.ColorModel() }

func (m *oriented) Bounds() image.Rectangle {
	size := m.stored.Bounds().Size()
	if m.transpose {
		size.X, size.Y = size.Y, size.X
	}
	return image.Rectangle{Max: size}
}

func (m *oriented) At(x, y int) color.Color {
	b := m.stored.Bounds()
	if m.transpose {
		x, y = y, x
	}
	if m.flipX {
		x = b.Dx() - 1 - x
	}
	if m.flipY {
		y = b.Dy() - 1 - y
	}
	return m.stored.At(b.Min.X+x, b.Min.Y+y)
}

// orientation reads the tag from the first directory of the file's EXIF block,
// which has the structure of a TIFF file. Damaged metadata counts as none.
func (f *format) orientation(file []byte) orientation {
	if f.exif == nil {
		return orientation{}
	}
	if value := readDirectory(bytes.TrimPrefix(f.exif(file), []byte(exifPrefix))).first(tagOrientation); value < int64(len(orientations)) {
		return orientations[value]
	}
	return orientation{}
}

const exifPrefix = "Exif\x00\x00"

func pngEXIF(file []byte) []byte { return pngChunk(file, "eXIf") }

// pngChunk returns the first chunk of a kind, or nil.
func pngChunk(file []byte, kind string) []byte {
	for rest := file[8:]; len(rest) >= 8; {
		chunk, after := cut(rest[8:], uint64(binary.BigEndian.Uint32(rest)))
		if string(rest[4:8]) == kind {
			return chunk
		}
		_, rest = cut(after, 4) // checksum
	}
	return nil
}

// cut splits b after n bytes, or at its end if it is shorter.
func cut(b []byte, n uint64) (before, after []byte) {
	n = min(n, uint64(len(b)))
	return b[:n], b[n:]
}
