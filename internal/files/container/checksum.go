package container

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
)

// blank is what the checksum's own digits count as.
var blank = strings.Repeat("0", 2*sha256.Size)

// A checksum is the SHA-256 of the file written to it, taking the digits under a key in its header
// to be zeros. It works on another goroutine, since summing a file takes longer than reading it.
type checksum struct {
	full, empty chan []byte
	result      chan string
}

func newChecksum(key string) *checksum {
	const buffers = 8
	c := &checksum{make(chan []byte, buffers), make(chan []byte, buffers), make(chan string)}
	for range buffers {
		c.empty <- nil
	}
	go c.run(key)
	return c
}

func (c *checksum) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, 1<<18) {
		c.full <- append((<-c.empty)[:0], part...)
	}
	return len(p), nil
}

func (c *checksum) run(key string) {
	var head []byte // held back until the header is whole
	for part := range c.full {
		head = append(head, part...)
		c.empty <- part
		if len(head) >= 8 && uint64(len(head)-8) >= binary.LittleEndian.Uint64(head) {
			break
		}
	}
	// Within a JSON string these quotes would be escaped.
	if _, digits, ok := bytes.Cut(head, []byte(`"`+key+`":"`)); ok {
		copy(digits, blank)
	}
	hash := sha256.New()
	hash.Write(head)
	for part := range c.full {
		hash.Write(part)
		c.empty <- part
	}
	c.result <- hex.EncodeToString(hash.Sum(nil))
}

// finish returns the sum of all that was written. It must be called, once.
func (c *checksum) finish() string {
	close(c.full)
	return <-c.result
}
