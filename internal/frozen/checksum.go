package frozen

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"slices"
	"strings"
)

// blank is what the checksum's own digits count as.
var blank = strings.Repeat("0", 2*sha256.Size)

// A checksum is the SHA-256 of the file written to it, taking the digits of the
// checksum in its header to be zeros. So it covers every other byte.
type checksum struct {
	hash   hash.Hash
	head   []byte // held back until the header is whole
	inData bool
}

func newChecksum() *checksum { return &checksum{hash: sha256.New()} }

func (c *checksum) Write(p []byte) (int, error) {
	rest := p
	for !c.inData && len(rest) > 0 {
		n := min(len(rest), 4096) // so that little beyond the header is copied
		c.head, rest = append(c.head, rest[:n]...), rest[n:]
		if len(c.head) < 8 || uint64(len(c.head)-8) < binary.LittleEndian.Uint64(c.head) {
			continue
		}
		// Within a JSON string these quotes would be escaped.
		if _, digits, ok := bytes.Cut(c.head, []byte(`"`+checksumKey+`":"`)); ok {
			copy(digits, blank)
		}
		c.hash.Write(c.head)
		c.head, c.inData = nil, true
	}
	c.hash.Write(rest)
	return len(p), nil
}

func (c *checksum) String() string { return hex.EncodeToString(c.hash.Sum(nil)) }

// A relay passes what is written to it on to a checksum on another goroutine, since
// summing a file takes longer than reading it.
type relay struct {
	full, empty chan []byte
	done        chan struct{}
}

func newRelay(c *checksum) *relay {
	const buffers = 8
	r := &relay{make(chan []byte, buffers), make(chan []byte, buffers), make(chan struct{})}
	for range buffers {
		r.empty <- nil
	}
	go func() {
		defer close(r.done)
		for b := range r.full {
			_, _ = c.Write(b) // which cannot fail
			r.empty <- b
		}
	}()
	return r
}

func (r *relay) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, 1<<18) {
		r.full <- append((<-r.empty)[:0], part...)
	}
	return len(p), nil
}

// finish waits until the checksum has had everything.
func (r *relay) finish() {
	close(r.full)
	<-r.done
}
