package data

import (
	"context"
	"fmt"
	"image"
	"io"
	"runtime"

	"golang.org/x/sync/semaphore"

	"github.com/quern/quern/tensor/tensorio"
	"github.com/quern/quern/vision"
)

// itemSize is about the memory that an image takes while a set is opened, apart from its pixels.
const itemSize = 320

// hold is called before n more bytes of idx, CIFAR or SVHN files are kept in memory.
func (o *opener) hold(n uint64) error {
	if n > uint64(o.MaxBytes-o.held) {
		return errTooLarge(uint64(o.held)+n, o.MaxBytes)
	}
	o.held += int(n)
	return nil
}

func errTooLarge(size uint64, limit int) error {
	return fmt.Errorf("%w: %d bytes are over the limit of %d for unpacked data", tensorio.ErrTooLarge, size, limit)
}

// A decoder decodes items within the limits. Large images wait for one another, so
// that many cores need no more memory than one.
type decoder struct {
	maxPixels, maxBytes int
	files, images       gate // entered in this order
}

func newDecoder(opts Options) *decoder {
	return &decoder{opts.MaxPixels, opts.MaxBytes, newGate(), newGate()}
}

// decode calls use with an item's image, which it must not keep.
func (d *decoder) decode(it *item, use func(image.Image) error) error {
	if it.file == nil {
		img := it.record()
		it.identify(recordBytes(img))
		return use(img)
	}
	return d.read(it.file, func(contents []byte) error {
		it.identify(contents)
		f, err := vision.Inspect(contents)
		if err != nil {
			return err
		}
		return d.images.pass(f.Memory, func() error {
			img, err := f.Decode(d.maxPixels)
			if err != nil {
				return err
			}
			return use(img)
		})
	})
}

// config returns an item's size and colour model, or nothing if it is unreadable,
// which decoding will report.
func (d *decoder) config(it *item) (c image.Config) {
	if it.file == nil {
		img := it.record()
		return image.Config{ColorModel: img.ColorModel(), Width: img.Bounds().Dx(), Height: img.Bounds().Dy()}
	}
	_ = d.read(it.file, func(contents []byte) error {
		f, err := vision.Inspect(contents)
		if err == nil {
			c = f.Config
		}
		return err
	})
	return c
}

// read calls use with a file's contents, or just its head if that is no image's.
func (d *decoder) read(f *file, use func(contents []byte) error) error {
	r, size, err := f.open()
	if err != nil {
		return cause(err)
	}
	defer r.Close()
	if uint64(size) > uint64(d.maxBytes) {
		return errTooLarge(uint64(size), d.maxBytes)
	}
	head := make([]byte, min(size, headSize))
	if _, err := io.ReadFull(r, head); err != nil {
		return cause(err)
	}
	if !vision.IsImage(head) {
		return use(head)
	}
	return d.files.pass(size, func() error {
		contents := make([]byte, size)
		if err := readRest(r, contents[copy(contents, head):]); err != nil {
			return err
		}
		return use(contents)
	})
}

// A gate lets through work that together needs gateWidth bytes, or one larger piece alone.
type gate struct{ *semaphore.Weighted }

const gateWidth = 384 << 20

func newGate() gate { return gate{semaphore.NewWeighted(gateWidth)} }

func (g gate) pass(size int64, work func() error) error {
	share := min(size, gateWidth)
	_ = g.Acquire(context.Background(), share) // only a context's end is an error
	defer g.Release(share)
	if share == gateWidth {
		defer runtime.GC() // or the next one would be allocated beside this one's remains
	}
	return work()
}
