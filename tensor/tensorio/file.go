package tensorio

import (
	"fmt"
	"io"
	"os"

	"github.com/quern/quern/internal/files/atomicfile"
	"github.com/quern/quern/tensor"
)

// LoadNPY reads the .npy file at path. See [ReadNPY].
func LoadNPY(path string, opts ...Option) (t *tensor.Tensor, err error) {
	err = readFile(path, func(r io.Reader) error {
		t, err = ReadNPY(r, opts...)
		return err
	})
	return t, err
}

// SaveNPY writes t to a .npy file at path.
func SaveNPY(path string, t *tensor.Tensor) error {
	return atomicfile.Write(path, func(w io.Writer) error { return WriteNPY(w, t) })
}

// LoadSafetensors reads the safetensors file at path. See [ReadSafetensors].
func LoadSafetensors(path string, opts ...Option) (tensors map[string]*tensor.Tensor, metadata map[string]string, err error) {
	err = readFile(path, func(r io.Reader) error {
		tensors, metadata, err = ReadSafetensors(r, opts...)
		return err
	})
	return tensors, metadata, err
}

// SaveSafetensors writes tensors and metadata, which may be nil, to a safetensors file at path.
func SaveSafetensors(path string, tensors map[string]*tensor.Tensor, metadata map[string]string) error {
	return atomicfile.Write(path, func(w io.Writer) error { return WriteSafetensors(w, tensors, metadata) })
}

// LoadMAT reads the MATLAB file at path. See [ReadMAT].
func LoadMAT(path string, opts ...Option) (arrays map[string]*tensor.Tensor, skipped map[string]string, err error) {
	err = readFile(path, func(r io.Reader) error {
		arrays, skipped, err = ReadMAT(r, opts...)
		return err
	})
	return arrays, skipped, err
}

func readFile(path string, read func(io.Reader) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := read(f); err != nil {
		return fmt.Errorf("%q: %w", path, err)
	}
	return nil
}
