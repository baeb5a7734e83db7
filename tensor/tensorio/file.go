package tensorio

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/quern/quern/internal/atomicfile"
	"github.com/quern/quern/tensor"
)

// LoadNPY reads the .npy file at path. See [ReadNPY].
func LoadNPY(path string) (t *tensor.Tensor, err error) {
	err = readFile(path, func(r io.Reader) error {
		t, err = ReadNPY(r)
		return err
	})
	return t, err
}

// SaveNPY writes t to a .npy file at path.
func SaveNPY(path string, t *tensor.Tensor) error {
	return atomicfile.Write(path, func(w io.Writer) error { return WriteNPY(w, t) })
}

// LoadSafetensors reads the safetensors file at path. See [ReadSafetensors].
func LoadSafetensors(path string) (tensors map[string]*tensor.Tensor, metadata map[string]string, err error) {
	err = readFile(path, func(r io.Reader) error {
		tensors, metadata, err = ReadSafetensors(r)
		return err
	})
	return tensors, metadata, err
}

// SaveSafetensors writes tensors and metadata, which may be nil, to a safetensors file at path.
func SaveSafetensors(path string, tensors map[string]*tensor.Tensor, metadata map[string]string) error {
	return atomicfile.Write(path, func(w io.Writer) error { return WriteSafetensors(w, tensors, metadata) })
}

func readFile(path string, read func(io.Reader) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := read(f); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// readUpTo appends the next n bytes of r to head, or fewer if r ends first. It
// does not trust n: memory is reserved ahead only if r can tell its own size.
func readUpTo(head []byte, r io.Reader, n int64) ([]byte, error) {
	var size int64
	switch r := r.(type) {
	case interface{ Len() int }:
		size = int64(r.Len())
	case fs.File:
		if info, err := r.Stat(); err == nil {
			size = max(info.Size(), 0)
		}
	}
	buf := bytes.NewBuffer(head)
	buf.Grow(int(min(n, size, 1<<30)) + bytes.MinRead)
	_, err := buf.ReadFrom(io.LimitReader(r, n))
	return buf.Bytes(), err
}
