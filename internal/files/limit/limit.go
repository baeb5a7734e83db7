// Package limit bounds what outside data may take: it has the one error for asking too
// much, the settings that would let it through, and the gate at which work waits for memory.
package limit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// ErrTooLarge is exported by the packages that read files.
var ErrTooLarge = errors.New("too large")

// Bytes is the default of every limit on memory.
const Bytes = 1 << 30

// A Setting is the name in Go of a limit. The error for what is over that limit wraps
// it, so that the command can name its own flag instead.
type Setting string

// The limits that a user can change.
const (
	Weights   Setting = "infer.Limits.Weights"
	Nodes     Setting = "infer.Limits.Nodes"
	Workspace Setting = "infer.Limits.Workspace"
	Work      Setting = "infer.Limits.Work"
	Pixels    Setting = "infer.Limits.Pixels or data.Options.MaxPixels"
	DataBytes Setting = "data.Options.MaxBytes"
	Tensors   Setting = "tensorio.MaxBytes"
)

func (s Setting) Error() string { return string(s) }

// A Limit is the most of something. It has no Setting if it is fixed.
type Limit struct {
	Setting Setting
	Max     int64
}

// Of returns the limit that a setting has been given.
func Of[T int | int64](s Setting, most T) Limit { return Limit{s, int64(most)} }

// Exceeded returns the error for what the format describes.
func (l Limit) Exceeded(format string, args ...any) error {
	err := fmt.Errorf("%w: %s, over the limit of %d", ErrTooLarge, fmt.Sprintf(format, args...), l.Max)
	if l.Setting == "" {
		return err
	}
	return fmt.Errorf("%w (%w)", err, l.Setting)
}

// A Budget is a Limit on a sum of bytes.
type Budget struct {
	Limit
	Spent int64
}

// Spend is called before n more bytes are allocated.
func (b *Budget) Spend(n uint64) error {
	if n > uint64(max(b.Max-b.Spent, 0)) {
		return b.Exceeded("the contents take at least %d bytes", uint64(b.Spent)+n)
	}
	b.Spent += int64(n)
	return nil
}

// Remaining returns the most bytes that r can still give, if it can tell.
func Remaining(r io.Reader) (size int64, ok bool) {
	switch r := r.(type) {
	case interface{ Len() int }:
		return int64(r.Len()), r.Len() > 0
	case interface {
		fs.File
		io.Seeker
	}:
		if info, err := r.Stat(); err == nil && info.Mode().IsRegular() {
			at, err := r.Seek(0, io.SeekCurrent)
			return max(info.Size()-at, 0), err == nil
		}
	}
	return 0, false
}
