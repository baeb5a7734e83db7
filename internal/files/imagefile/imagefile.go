// Package imagefile reads image files other than JPEG, as a viewer would.
//
// Each format has a function from a file's contents to its [Header]. Libraries do the
// decompressing. Most containers are walked here, because Go's decoders give no pixels at all
// for a file with a flaw that viewers forgive, and tell nothing of its metadata or its cost.
//
// The error for a file that is cut off wraps [io.ErrUnexpectedEOF] or [io.EOF].
package imagefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"image/draw"
	"io"
	"math"
)

// A Header is what a file's structure tells.
type Header struct {
	image.Config // of the image as it is stored
	Cost
	Metadata

	// Decode decodes the image. It reads the file through its argument alone, so ending that stops it.
	Decode func(io.ReaderAt) (image.Image, error)
}

// A Cost bounds what decoding a file takes. Pixels alone do not tell: a progressive
// JPEG needs five times the memory of a plain one, and a few kilobytes can order
// a thousand passes over the image.
type Cost struct {
	Memory int64 // in bytes
	Work   int64 // in steps, each about a nanosecond of one core
}

// perPixel returns a cost in proportion to an image's size.
func perPixel(c image.Config, memory, work int64) Cost {
	pixels := int64(c.Width) * int64(c.Height)
	return Cost{pixels * memory, pixels * work}
}

// pixelBytes returns the size of a pixel in an image that has this model.
func pixelBytes(m color.Model) int64 {
	if _, ok := m.(color.Palette); ok {
		return 1
	}
	switch m {
	case color.GrayModel:
		return 1
	case color.Gray16Model:
		return 2
	case color.RGBA64Model, color.NRGBA64Model:
		return 8
	}
	return 4
}

// Unsupported is the error for a kind of image, which it names, that is known but not read.
type Unsupported string

func (kind Unsupported) Error() string {
	return string(kind) + " images are not supported: convert to an ordinary JPEG or PNG"
}

func (Unsupported) Unwrap() error { return errors.ErrUnsupported }

var (
	be = binary.BigEndian
	le = binary.LittleEndian
)

// bufferSize is how much of a file is read at once.
const bufferSize = 32 << 10

// A span is a part of a file.
type span struct{ at, size int64 }

// from returns the span of all that follows a place.
func from(at int64) span { return span{at, math.MaxInt64 - at} }

// spanOf returns where part lies in file, of which it is a slice with all the capacity.
func spanOf(file, part []byte) span { return span{int64(cap(file) - cap(part)), int64(len(part))} }

func (s span) reader(r io.ReaderAt) io.Reader { return io.NewSectionReader(r, s.at, s.size) }

func (s span) read(r io.ReaderAt) ([]byte, error) {
	b := make([]byte, s.size)
	_, err := io.ReadFull(s.reader(r), b)
	return b, err
}

// cut splits b after n bytes, or at its end if it is shorter.
func cut(b []byte, n uint64) (before, after []byte) {
	n = min(n, uint64(len(b)))
	return b[:n], b[n:]
}

// side converts a stated width or height. One that would overflow stays too large.
func side[T uint32 | int64](n T) int { return int(min(n, math.MaxInt32)) }

// onCanvas returns an animation's frame at its place on a transparent canvas, which it need not cover.
func onCanvas(frame image.Image, at image.Point, canvas image.Config) image.Image {
	whole := image.Rect(0, 0, canvas.Width, canvas.Height)
	if frame.Bounds().Add(at) == whole {
		return frame
	}
	filled := image.NewRGBA(whole)
	draw.Draw(filled, frame.Bounds().Add(at), frame, image.Point{}, draw.Src)
	return filled
}

// withHead reads a file whose first bytes are replaced.
func withHead(head []byte, r io.ReaderAt) io.Reader {
	return io.MultiReader(bytes.NewReader(head), from(int64(len(head))).reader(r))
}
