package frozen

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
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
