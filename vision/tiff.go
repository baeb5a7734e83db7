package vision

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"image"
	"io"
	"iter"
	"slices"

	"golang.org/x/image/tiff"
)

const (
	tagSubfileType     = 254
	tagCompression     = 259
	tagPhotometric     = 262
	tagOrientation     = 274
	tagSamplesPerPixel = 277
	tagRowsPerStrip    = 278
	tagStripByteCounts = 279
	tagPlanar          = 284
	tagTileWidth       = 322
	tagTileLength      = 323
	tagTileByteCounts  = 325
	tagSampleFormat    = 339
)

// A directory is the first list of tags in a TIFF file or an EXIF block. What is
// damaged or cut off counts as absent.
type directory struct {
	binary.ByteOrder
	file, entries []byte
}

const entrySize = 12 // a tag, a type, a count, and the values or their offset

func readDirectory(file []byte) directory {
	d := directory{ByteOrder: binary.BigEndian, file: file}
	if len(file) < 8 {
		return d
	}
	if file[0] == 'I' {
		d.ByteOrder = binary.LittleEndian
	}
	if _, list := cut(file, uint64(d.Uint32(file[4:]))); len(list) >= 2 {
		d.entries, _ = cut(list[2:], entrySize*uint64(d.Uint16(list)))
	}
	return d
}

// entry returns a tag's entry, or nil.
func (d directory) entry(tag uint16) []byte {
	for entry := range slices.Chunk(d.entries, entrySize) {
		if len(entry) == entrySize && d.Uint16(entry) == tag {
			return entry
		}
	}
	return nil
}

// values yields a tag's unsigned integers.
func (d directory) values(tag uint16) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		entry := d.entry(tag)
		if entry == nil {
			return
		}
		size, read := 2, func(b []byte) int64 { return int64(d.Uint16(b)) }
		switch d.Uint16(entry[2:]) {
		case 1:
			size, read = 1, func(b []byte) int64 { return int64(b[0]) }
		case 4:
			size, read = 4, func(b []byte) int64 { return int64(d.Uint32(b)) }
		}
		n, raw := uint64(size)*uint64(d.Uint32(entry[4:])), entry[8:]
		if n > 4 {
			_, raw = cut(d.file, uint64(d.Uint32(raw)))
		}
		for raw, _ = cut(raw, n); len(raw) >= size && yield(read(raw)); {
			raw = raw[size:]
		}
	}
}

// first returns a tag's first value, or 0.
func (d directory) first(tag uint16) int64 {
	for v := range d.values(tag) {
		return v
	}
	return 0
}

// tiffCodec reads a fax image whose zero is black as the negative of the usual
// kind, as the specification asks. Package tiff makes no difference between them.
func tiffCodec(file []byte) codec {
	const group3, group4, blackIsZero = 3, 4, 1
	d := readDirectory(file)
	if c := d.first(tagCompression); c != group3 && c != group4 || d.first(tagPhotometric) != blackIsZero {
		return tiff.Decode
	}
	file = bytes.Clone(file)
	clear(readDirectory(file).entry(tagPhotometric)[4:]) // no value means that zero is white
	return func(io.Reader) (image.Image, error) {
		img, err := tiff.Decode(bytes.NewReader(file))
		if m, ok := img.(*image.Gray); ok {
			for i := range m.Pix {
				m.Pix[i] ^= 0xff
			}
		}
		return img, err
	}
}

var (
	tiffColours      = map[int64]string{5: "CMYK", 6: "YCbCr", 8: "Lab", 9: "Lab", 32803: "camera raw", 34892: "camera raw"}
	tiffNumbers      = map[int64]string{2: "signed-integer", 3: "floating-point"}
	tiffCompressions = map[int64]string{
		6: "JPEG-compressed", 7: "JPEG-compressed", 34712: "JPEG 2000-compressed",
		34925: "LZMA-compressed", 50000: "Zstandard-compressed", 50001: "WebP-compressed",
	}
)

func tiffRefusal(file []byte) string {
	const preview, separatePlanes = 1, 2
	const canonRaw = "II*\x00\x10\x00\x00\x00CR\x02" // in full, since other files have pixels where it has CR
	d := readDirectory(file)
	variety := cmp.Or(tiffCompressions[d.first(tagCompression)], tiffColours[d.first(tagPhotometric)], tiffNumbers[d.first(tagSampleFormat)])
	switch {
	case d.first(tagSubfileType)&preview != 0, matches(file, canonRaw): // only a thumbnail would be decoded
		return "camera raw and other preview-first TIFF"
	case variety != "":
		return variety + " TIFF"
	case d.first(tagPlanar) == separatePlanes && d.first(tagSamplesPerPixel) > 1:
		return "planar TIFF"
	}
	return ""
}

// tiffCost counts strips or tiles. Each is unpacked apart, to as much as eight bytes
// a pixel, into a buffer that grows by doubling, and all may share the same bytes.
func tiffCost(file []byte, c image.Config) cost {
	d := readDirectory(file)
	width, height := int64(c.Width), int64(c.Height)
	blockWidth, blockHeight, counts := width, min(cmp.Or(d.first(tagRowsPerStrip), height), height), uint16(tagStripByteCounts)
	if w := d.first(tagTileWidth); w != 0 { // the decoder refuses a tile much larger than the image
		blockWidth, blockHeight, counts = min(w, 2*maxSide), min(max(d.first(tagTileLength), 1), 2*maxSide), tagTileByteCounts
	}
	blocks := ceilDiv(width, blockWidth) * ceilDiv(height, blockHeight)
	var stored int64
	for n := range d.values(counts) {
		stored += min(n, int64(len(file)))
		stored = min(stored, 1<<50)
	}

	size := pixelBytes(c.ColorModel)
	total, buffer := perPixel(c, size, 8+2*size), 8*blockWidth*blockHeight
	if d.first(tagCompression) <= 1 {
		return cost{total.memory + 2*min(buffer, stored) + 16*blocks, total.work + stored + 100*blocks}
	}
	const setUp = 20_000
	return cost{total.memory + 2*buffer + 16*blocks, total.work + 10*stored + (2*buffer+setUp)*blocks}
}
