package tensorio

import (
	"bytes"
	"io"

	"github.com/quern/quern/internal/files/limit"
)

// ErrTooLarge is wrapped by the error for a file that is over a limit.
var ErrTooLarge = limit.ErrTooLarge

// An Option adjusts a reader.
type Option func(*limit.Limit)

// MaxBytes sets the memory that the tensors of one file may take, by default 1 GiB.
// A value takes four bytes, however it is stored.
func MaxBytes(n int) Option { return func(l *limit.Limit) { l.Max = int64(n) } }

func newBudget(opts []Option) *limit.Budget {
	b := &limit.Budget{Limit: limit.Of(limit.Tensors, limit.Bytes)}
	for _, opt := range opts {
		opt(&b.Limit)
	}
	return b
}

// measure returns a reader of r's next bytes, up to most of them, and their number,
// so that a header's claims can be checked before anything is allocated for them. A
// stream that cannot tell its size is read into memory.
func measure(r io.Reader, most int64) (io.Reader, int64, error) {
	if size, ok := limit.Remaining(r); ok {
		return io.LimitReader(r, most), min(size, most), nil
	}
	all, err := io.ReadAll(io.LimitReader(r, most))
	return bytes.NewReader(all), int64(len(all)), err
}
