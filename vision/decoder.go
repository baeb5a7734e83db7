package vision

import (
	"bytes"
	"cmp"
	"context"
	"image"
	"sync"

	"github.com/quern/quern/internal/files/limit"
)

// A Decoder decodes files for any number of goroutines within one budget of memory.
// Models and data sets have their own. The zero value is ready.
type Decoder struct {
	// Pixels limits one image, as in [File.Decode]. The default is 120 million.
	Pixels int
	// Memory is the bytes that images may take together, by default 512 MiB. A quarter
	// is kept for small ones. An image that needs more than the rest has that to itself.
	Memory int

	once sync.Once
	gate *limit.Gate
}

// briefWork is a decoding that takes too little time to be worth interrupting.
const briefWork = 2e6

// Decode waits for room, and calls use with what the function [Decode] gives, which
// use must not keep. It returns as soon as ctx ends, and then reads contents no more.
func (d *Decoder) Decode(ctx context.Context, contents []byte, use func(image.Image) error) error {
	d.once.Do(func() { d.gate = limit.NewGate(int64(cmp.Or(d.Memory, limit.Bytes/2))) })
	f, err := Inspect(contents)
	if err != nil {
		return err
	}
	if err := f.checkCost(cmp.Or(d.Pixels, MaxPixels)); err != nil {
		return err
	}
	leave, err := d.gate.Enter(ctx, f.Memory)
	if err != nil {
		return err
	}
	var img image.Image
	decode, source := f.start()
	if ctx.Done() == nil || f.cost.work < briefWork {
		img, err = decode()
	} else {
		// A codec can be stopped only by ending its input, and some work long between
		// reads. So it runs aside, and keeps its share of memory until it has stopped.
		done := make(chan struct{})
		go func() {
			img, err = decode()
			select {
			case done <- struct{}{}:
			case <-ctx.Done():
				img = nil
				leave()
			}
		}()
		select {
		case <-done:
		case <-ctx.Done():
			source.end()
			return ctx.Err()
		}
	}
	defer func() { img = nil; leave() }()
	if err != nil {
		return err
	}
	return use(img)
}

// A source reads a file's contents until another goroutine ends it.
type source struct {
	mu     sync.Mutex
	reader *bytes.Reader
}

func (s *source) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reader.Read(p)
}

// ReadAt spares package tiff a copy of the file.
func (s *source) ReadAt(p []byte, offset int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reader.ReadAt(p, offset)
}

func (s *source) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reader.Reset(nil)
}
