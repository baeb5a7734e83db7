package tensorio

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/quern/quern/internal/files/element"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/tensor"
)

// ReadSafetensors reads a whole safetensors file: its tensors by name, and the
// metadata in its header. As the format requires, no name may repeat, and the
// tensors must cover the data exactly, with no gaps, overlaps or trailing bytes.
//
// The tensors lie in one allocation, so clone any that is to outlive the rest.
func ReadSafetensors(r io.Reader, opts ...Option) (tensors map[string]*tensor.Tensor, metadata map[string]string, err error) {
	h, err := readSafetensorsHeader(r, newBudget(opts))
	if err != nil {
		return nil, nil, err
	}
	data, found, err := measure(r, h.dataSize)
	if err != nil {
		return nil, nil, err
	}
	if found < h.dataSize {
		return nil, nil, fmt.Errorf("the safetensors file is cut off: its tensors need %d bytes, found %d", h.dataSize, found)
	}
	tensors = make(map[string]*tensor.Tensor, len(h.entries))
	size := 0
	for _, e := range h.entries {
		size += strided.Len(e.shape)
	}
	memory := parallel.Alloc(size) // which as one piece comes in huge pages, and so several times sooner
	for _, e := range h.entries {
		n := strided.Len(e.shape)
		tensors[e.name] = tensor.From(memory[:n:n], e.shape...)
		err := element.Stream{Reader: data, Type: dtypes[e.DType]}.Convert(memory[:n])
		memory = memory[n:]
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, nil, fmt.Errorf("the safetensors file is cut off in tensor %.200q", e.name)
		} else if err != nil {
			return nil, nil, err
		}
	}
	if _, err := io.CopyN(io.Discard, r, 1); !errors.Is(err, io.EOF) {
		return nil, nil, cmp.Or(err, errors.New("the safetensors file is damaged: it goes on after its last tensor"))
	}
	return tensors, h.metadata, nil
}

// WriteSafetensors writes tensors as float32, in the order of their names, with
// metadata, which may be nil. The data starts at a multiple of eight bytes.
func WriteSafetensors(w io.Writer, tensors map[string]*tensor.Tensor, metadata map[string]string) error {
	header := make(map[string]any, len(tensors)+1)
	for key, value := range metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return fmt.Errorf("metadata %q is not UTF-8", key)
		}
		header[metadataKey] = metadata
	}
	names := slices.Sorted(maps.Keys(tensors))
	var offset uint64
	for _, name := range names {
		t := tensors[name]
		if name == metadataKey || !utf8.ValidString(name) {
			return fmt.Errorf("%q cannot name a tensor in a safetensors file", name)
		}
		if t == nil {
			return fmt.Errorf("tensor %q is nil", name)
		}
		shape := make([]uint64, t.Rank())
		for i, d := range t.Shape() {
			shape[i] = uint64(d)
		}
		end := offset + 4*uint64(t.Len())
		header[name] = entry{DType: "F32", Dims: shape, Offsets: []uint64{offset, end}}
		offset = end
	}

	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	text = append(text, bytes.Repeat([]byte(" "), -len(text)&7)...)
	if _, err := w.Write(append(le.AppendUint64(nil, uint64(len(text))), text...)); err != nil {
		return err
	}
	for _, name := range names {
		if err := writeValues(w, tensors[name]); err != nil {
			return err
		}
	}
	return nil
}
