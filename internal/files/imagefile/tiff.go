package imagefile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/color"
	"io"
	"math"

	"github.com/quern/quern/internal/metal/ints"
)

// The values of tagPhotometric.
const (
	whiteIsZero = 0
	blackIsZero = 1
	tiffRGB     = 2
	tiffIndexed = 3
	tiffInks    = 5
	tiffYCbCr   = 6
)

// maxSamples is more in a pixel than colours, alpha and a few spot colours.
const maxSamples = 8

// A tiff is an image that is stored in blocks: strips or tiles, of whole pixels or of one sample.
type tiff struct {
	layout
	compression int64
	size, block image.Point
	planes      int
	d           directory // for its byte order
	offsets     list
	counts      list
	differences bool // each sample is stored less the one to its left
	reversed    bool // each byte's lowest bit is first
	yCbCr       bool
	mixedFax    bool // rows of a Group 3 fax may refer to the one above
	tables      span // that JPEG blocks share
	unpackJPEG  JPEGSamples
}

// A list is where a tag's integers are, and the size of one.
type list struct {
	span
	each int
}

// TIFF reads the first page of a TIFF or BigTIFF file.
func TIFF(file []byte, unpackJPEG JPEGSamples) (Header, error) {
	const horizontal, lowestFirst, separate = 2, 2, 2
	d := readDirectory(file)
	if variety := tiffRefusal(file, d); variety != "" {
		return Header{}, Unsupported(variety + " TIFF")
	}
	offsets, counts := uint16(tagStripOffsets), uint16(tagStripByteCounts)
	if d.first(tagTileOffsets) != 0 {
		offsets, counts = tagTileOffsets, tagTileByteCounts
	}
	for _, tag := range []uint16{offsets, counts, tagBitsPerSample, tagSampleFormat, tagColourMap, tagJPEGTables} {
		if _, _, whole := d.field(tag); !whole || !d.whole {
			return Header{}, io.ErrUnexpectedEOF
		}
	}
	l, err := tiffLayout(d)
	if err != nil {
		return Header{}, err
	}
	locate := func(tag uint16) list {
		values, size, _ := d.field(tag)
		return list{spanOf(file, values), size}
	}
	t := &tiff{
		layout: l, compression: cmp.Or(d.first(tagCompression), uncompressed), planes: 1, d: directory{order: d.order},
		size: image.Pt(side(d.first(tagWidth)), side(d.first(tagHeight))), offsets: locate(offsets), counts: locate(counts),
		reversed: d.first(tagFillOrder) == lowestFirst, yCbCr: d.first(tagPhotometric) == tiffYCbCr, mixedFax: d.first(tagT4Options)&1 != 0,
		tables: locate(tagJPEGTables).span, unpackJPEG: unpackJPEG,
	}
	c := image.Config{ColorModel: l.model(), Width: t.size.X, Height: t.size.Y}
	if min(c.Width, c.Height) < 1 || max(c.Width, c.Height) > math.MaxUint16 {
		return Header{Config: c}, nil // which the caller refuses for its size
	}
	t.block = image.Pt(c.Width, min(side(cmp.Or(d.first(tagRowsPerStrip), math.MaxInt32)), c.Height))
	if d.first(tagTileWidth) != 0 {
		t.block = image.Pt(side(d.first(tagTileWidth)), side(d.first(tagTileLength)))
	}
	if d.first(tagPlanar) == separate {
		t.planes = l.samples
	}
	switch t.compression {
	case tiffLZW, tiffDeflate, oldDeflate:
		t.differences = d.first(tagPredictor) == horizontal
	case huffmanFax, group3Fax, group4Fax:
		if l.depth != 1 || l.samples != 1 {
			return Header{}, errors.New("a fax has more than one bit a pixel")
		}
	}
	switch {
	case t.block.Y < 1 || max(t.block.X, t.block.Y) > math.MaxUint16+1:
		return Header{}, errors.New("its tiles have an impossible size")
	case t.offsets.size < t.blocks()*int64(t.offsets.each) || t.counts.size != 0 && t.counts.size < t.blocks()*int64(t.counts.each):
		return Header{}, errors.New("it lists too few strips or tiles")
	case t.differences && l.depth%8 != 0, t.compression == tiffJPEG && l.depth != 8:
		return Header{}, Unsupported(fmt.Sprintf("%d-bit, so compressed TIFF", l.depth))
	case t.yCbCr && (t.compression != tiffJPEG || t.planes > 1) && (d.first(tagSubsampling) == 0 || !d.all(tagSubsampling, 1)):
		return Header{}, Unsupported("subsampled YCbCr TIFF")
	}
	b := blocks{file, d.bytes(tagXMP), d.bytes(tagProfile)}
	return Header{c, t.cost(d, counts, c), b.metadata(), t.decode}, nil
}

var (
	tiffColours      = map[int64]string{4: "mask", 8: "Lab", 9: "Lab", 10: "Lab", 32803: "camera raw", 34892: "camera raw"}
	tiffNumbers      = map[int64]string{2: "signed-integer", 3: "floating-point", 5: "complex", 6: "complex"}
	tiffCompressions = map[int64]string{
		uncompressed: "", huffmanFax: "", group3Fax: "", group4Fax: "", tiffLZW: "", tiffJPEG: "", tiffDeflate: "", oldDeflate: "", packBits: "",
		6: "old-style JPEG-compressed", 34712: "JPEG 2000-compressed", 34925: "LZMA-compressed", 50000: "Zstandard-compressed", 50001: "WebP-compressed",
	}
)

// tiffRefusal names a variety that is not read.
func tiffRefusal(file []byte, d directory) string {
	const preview, otherInks = 1, 2
	const canonRaw = "II*\x00\x10\x00\x00\x00CR\x02" // in full, since other files have pixels where it has CR
	compression, known := tiffCompressions[cmp.Or(d.first(tagCompression), uncompressed)]
	switch {
	case d.first(tagSubfileType)&preview != 0, bytes.HasPrefix(file, []byte(canonRaw)): // only a thumbnail would be decoded
		return "camera raw and other preview-first"
	case !known:
		return fmt.Sprintf("compression %d", d.first(tagCompression))
	case d.first(tagInkSet) == otherInks:
		return "spot-colour"
	}
	return cmp.Or(compression, tiffColours[d.first(tagPhotometric)], tiffNumbers[d.first(tagSampleFormat)])
}

func tiffLayout(d directory) (layout, error) {
	const associated, unassociated = 1, 2 // kinds of alpha
	depths, size, _ := d.field(tagBitsPerSample)
	l := layout{
		colours: 1, samples: cmp.Or(side(d.first(tagSamplesPerPixel)), len(depths)/size, 1),
		depth: side(cmp.Or(d.first(tagBitsPerSample), 1)),
	}
	if l.depth > 16 || !d.all(tagBitsPerSample, int64(l.depth)) {
		return l, Unsupported(fmt.Sprintf("%d-bit or mixed-depth TIFF", l.depth))
	}
	photometric := d.first(tagPhotometric)
	switch photometric {
	case whiteIsZero, blackIsZero:
		l.inverted = photometric == whiteIsZero
	case tiffRGB, tiffYCbCr:
		l.colours = 3
	case tiffInks:
		l.colours = 4
	case tiffIndexed:
		table, size, _ := d.field(tagColourMap)
		if size != 2 || len(table) < 3*size || l.depth > 8 {
			return l, errors.New("it has no palette of up to 256 colours")
		}
		l.palette = tiffPalette(d, table)
	default:
		return l, Unsupported(fmt.Sprintf("colour space %d TIFF", photometric))
	}
	// Some programs add alpha and do not say so.
	extra := d.first(tagExtraSamples)
	l.alpha = l.samples > l.colours && (extra == associated || extra == unassociated || d.bytes(tagExtraSamples) == nil)
	l.premultiplied = extra == associated
	switch {
	case l.samples < l.colours:
		return l, errors.New("it has too few samples in a pixel")
	case l.samples > maxSamples, l.colours == 1 && l.samples > 2:
		return l, Unsupported(fmt.Sprintf("%d-channel TIFF", l.samples))
	case l.alpha && (l.palette != nil || l.colours == 4):
		return l, Unsupported("translucent CMYK or palette TIFF")
	case photometric == tiffYCbCr && l.depth != 8:
		return l, Unsupported(fmt.Sprintf("%d-bit YCbCr TIFF", l.depth))
	}
	return l, nil
}

// tiffPalette reads all reds, then all greens and then all blues. They should have 16
// bits, but old programs wrote 8.
func tiffPalette(d directory, table []byte) color.Palette {
	n, gain := len(table)/6, uint16(0x101)
	for v := range d.values(tagColourMap) {
		if v > 0xff {
			gain = 1
		}
	}
	return newPalette(n, func(i int) color.Color {
		level := func(c int) uint16 { return gain * d.order.Uint16(table[2*(c*n+i):]) }
		return color.RGBA64{level(0), level(1), level(2), 0xffff}
	})
}

func (t *tiff) blocks() int64 {
	return int64(t.planes) * int64(ints.CeilDiv(t.size.X, t.block.X)) * int64(ints.CeilDiv(t.size.Y, t.block.Y))
}

// cost counts each block apart, since all may share the same bytes.
func (t *tiff) cost(d directory, counts uint16, c image.Config) Cost {
	fileSize, blocks := int64(len(d.file)), t.blocks()
	stored, largest := int64(0), int64(0)
	for n := range d.values(counts) {
		n = min(cmp.Or(n, fileSize), fileSize)
		stored, largest = min(stored+n, 1<<50), max(largest, n)
	}
	if stored == 0 {
		stored, largest = min(blocks, 1<<18)*fileSize, fileSize
	}
	samples := int64(t.block.X) * int64(t.block.Y) * int64(t.samples/t.planes) // in a block
	total := perPixel(c, pixelBytes(c.ColorModel), 2*pixelBytes(c.ColorModel))
	setUp, eachByte, eachSample := int64(20_000), int64(10), int64(6)
	switch t.compression {
	case uncompressed:
		setUp, eachByte, eachSample = 1000, 0, 2
	case huffmanFax, group3Fax, group4Fax:
		eachByte = 100
	case tiffJPEG:
		setUp, eachSample = 100_000+eachByte*t.tables.size, 10+jpegWorkPerSample
		total.Memory += 2*samples + t.tables.size + largest
	}
	if t.depth != 8 {
		eachSample += 6
	}
	total.Memory += t.offsets.size + t.counts.size
	total.Work += eachByte*stored + int64(min(float64(blocks)*float64(setUp+eachSample*samples), 1<<60))
	return total
}
