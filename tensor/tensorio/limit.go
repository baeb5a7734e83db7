package tensorio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// DefaultMaxBytes is the memory that the tensors of one file may take.
const DefaultMaxBytes = 1 << 30

// ErrTooLarge is wrapped by the error for a file that is over the limit.
var ErrTooLarge = errors.New("the file is too large")

// An Option adjusts a reader.
type Option func(*budget)

// MaxBytes replaces [DefaultMaxBytes]. A value takes four bytes, however it is stored.
func MaxBytes(n int) Option { return func(b *budget) { b.limit = n } }

// A budget counts the memory that one file has asked for.
type budget struct{ limit, spent int }

func newBudget(opts []Option) *budget {
	b := &budget{limit: DefaultMaxBytes}
	for _, opt := range opts {
		opt(b)
	}
	return b
}

// spend is called before n bytes are allocated.
func (b *budget) spend(n int) error {
	if n > b.limit-b.spent {
		return fmt.Errorf("%w: its tensors need at least %d bytes, over the limit of %d", ErrTooLarge, uint64(b.spent)+uint64(n), b.limit)
	}
	b.spent += n
	return nil
}

// measure returns a reader of r's next bytes, up to most of them, and their number,
// so that a header's claims can be checked before anything is allocated for them. A
// stream that cannot tell its size is read into memory.
func measure(r io.Reader, most int64) (io.Reader, int64, error) {
	if size, ok := remaining(r); ok {
		return io.LimitReader(r, most), min(size, most), nil
	}
	all, err := io.ReadAll(io.LimitReader(r, most))
	return bytes.NewReader(all), int64(len(all)), err
}

// remaining returns the most bytes that r can still give, if it can tell.
func remaining(r io.Reader) (size int64, ok bool) {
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
