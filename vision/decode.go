package vision

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"
)

// MaxPixels is the size of the largest image that [Decode] accepts.
const MaxPixels = 120_000_000

// maxSide is JPEG's limit on width and height, applied to every format.
const maxSide = 1<<16 - 1

// ErrTooLarge is wrapped by the error for an image above the pixel limit.
var ErrTooLarge = errors.New("image too large")

// Decode decodes an image file's contents and applies its EXIF orientation.
// Of a GIF or TIFF with several images it returns the first.
func Decode(contents []byte) (image.Image, error) {
	f, err := Inspect(contents)
	if err != nil {
		return nil, err
	}
	return f.Decode(MaxPixels)
}

// A File is an image whose pixels have not been decoded yet.
type File struct {
	image.Config // of the upright image

	// Memory is about how many bytes decoding will take, so that a service can bound
	// what its requests use together.
	Memory int64

	contents    []byte
	format      *format
	stored      image.Point // the size before it is turned
	cost        cost
	orientation orientation
}

// Inspect reads an image file's structure, but none of its pixels. The result keeps contents.
func Inspect(contents []byte) (*File, error) {
	format, c, err := readHeader(contents)
	if err != nil {
		return nil, err
	}
	f := &File{
		Config: c, contents: contents, format: format, stored: image.Pt(c.Width, c.Height),
		cost: format.cost(contents, c), orientation: format.orientation(contents),
	}
	f.Memory = f.cost.memory
	if f.orientation.transpose {
		f.Width, f.Height = c.Height, c.Width
	}
	return f, nil
}

// Decode is the function [Decode] with another limit on the number of pixels, which is
// checked before memory is allocated for them. An image that is costly to decode
// for its size, such as a progressive JPEG in full colour, counts as a larger one.
func (f *File) Decode(maxPixels int) (image.Image, error) {
	if err := f.checkCost(maxPixels); err != nil {
		return nil, err
	}
	img, err := parse(f.format, f.format.decode, f.contents)
	if err != nil {
		return nil, err
	}
	whole := image.Rectangle{Max: f.stored}
	if frame, ok := img.(*image.Paletted); ok && frame.Rect != whole { // a GIF's first frame need not cover it
		filled := image.NewRGBA(whole)
		draw.Draw(filled, frame.Rect, frame, frame.Rect.Min, draw.Src)
		img = filled
	}
	if f.orientation != (orientation{}) {
		img = &oriented{img, f.orientation}
	}
	return img, nil
}

// IsImage reports whether a file that starts with head is an image, even one in
// a format that [Decode] refuses by name. The first 32 bytes are enough.
func IsImage(head []byte) bool {
	return sniff(head) != nil
}

// A format is a kind of image file. The table of them stands in for the registry
// of package image, to which any other package of a program can add decoders.
type format struct {
	name   string
	magic  []string // '?' matches any byte
	config func(file []byte) (image.Config, error)
	decode func(file []byte) (image.Image, error) // nil if the format is only recognised
	cost   func(file []byte, c image.Config) cost

	// These may be nil.
	exif    func(file []byte) []byte
	refusal func(file []byte) string // names a variety that the decoder does not read rightly
}

var formats = []format{
	{"JPEG", []string{"\xff\xd8\xff"}, onBytes(jpeg.DecodeConfig), decodeJPEG, jpegCost, jpegEXIF, jpegRefusal},
	{"PNG", []string{"\x89PNG\r\n\x1a\n"}, onBytes(png.DecodeConfig), onBytes(png.Decode), pngCost, pngEXIF, nil},
	{"GIF", []string{"GIF87a", "GIF89a"}, onBytes(gif.DecodeConfig), onBytes(gif.Decode), gifCost, nil, nil},
	{"WebP", []string{"RIFF????WEBP"}, onBytes(webp.DecodeConfig), onBytes(decodeWebP), webpCost, webpEXIF, webpRefusal},
	{"BMP", []string{"BM????\x00\x00\x00\x00"}, onBytes(bmp.DecodeConfig), onBytes(bmp.Decode), bmpCost, nil, bmpRefusal},
	{"TIFF", []string{"II*\x00", "MM\x00*"}, onBytes(tiff.DecodeConfig), decodeTIFF, tiffCost, func(file []byte) []byte { return file }, tiffRefusal},
	{name: "AVIF", magic: []string{"????ftypavi", "????ftypmif1????avif", "????ftypmif1????mif1avif"}},
	{name: "HEIC", magic: []string{"????ftyphei", "????ftyphev", "????ftypmif1", "????ftypmsf1"}},
	{name: "JPEG XL", magic: []string{"\xff\x0a", "\x00\x00\x00\x0cJXL "}},
	{name: "JPEG 2000", magic: []string{"\xff\x4f\xff\x51", "\x00\x00\x00\x0cjP  "}},
	{name: "BigTIFF", magic: []string{"II+\x00", "MM\x00+"}},
}

func onBytes[T any](read func(io.Reader) (T, error)) func([]byte) (T, error) {
	return func(file []byte) (T, error) { return read(bytes.NewReader(file)) }
}

func sniff(file []byte) *format {
	for i, f := range formats {
		for _, magic := range f.magic {
			if matches(file, magic) {
				return &formats[i]
			}
		}
	}
	return nil
}

func matches(file []byte, magic string) bool {
	for i := range len(magic) {
		if i == len(file) || magic[i] != '?' && magic[i] != file[i] {
			return false
		}
	}
	return true
}

func readHeader(file []byte) (*format, image.Config, error) {
	var c image.Config
	f := sniff(file)
	switch {
	case len(file) == 0:
		return nil, c, errors.New("the image file is empty")
	case f == nil:
		return nil, c, errors.New("not a JPEG, PNG, GIF, WebP, BMP or TIFF image")
	case f.decode == nil:
		return nil, c, errUnsupported(f.name)
	case f.refusal != nil:
		if variety := f.refusal(file); variety != "" {
			return nil, c, errUnsupported(variety)
		}
	}
	c, err := parse(f, f.config, file)
	switch {
	case err != nil:
		return nil, c, err
	case c.Width < 1 || c.Height < 1:
		return nil, c, fmt.Errorf("the %s image has no pixels", f.name)
	case c.Width > maxSide || c.Height > maxSide:
		return nil, c, fmt.Errorf("%w: %d×%d is over the limit of %d pixels a side", ErrTooLarge, c.Width, c.Height, maxSide)
	}
	return f, c, nil
}

func errUnsupported(kind string) error {
	return fmt.Errorf("%s images are not supported: convert to an ordinary JPEG or PNG", kind)
}

// parse runs one of a format's readers. A fault in it must not bring down a service.
func parse[T any](f *format, read func([]byte) (T, error), file []byte) (result T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("cannot decode the %s image: %v", f.name, p)
		}
	}()
	result, err = read(file)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return result, fmt.Errorf("the %s image is cut off", f.name)
	} else if err != nil {
		return result, fmt.Errorf("cannot decode the %s image: %w", f.name, err)
	}
	return result, nil
}
