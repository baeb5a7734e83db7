package tensorio

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/nlpodyssey/safetensors"

	"github.com/quern/quern/tensor"
)

// ErrPickle is the error for a file written by torch.save. Such a file is a
// Python program, so only Python can read it; the message says how.
var ErrPickle = errors.New("this is a PyTorch pickle (.pt, .pth), not safetensors; convert it in Python: " +
	`import torch, safetensors.torch; ` +
	`s = torch.load("model.pt", map_location="cpu", weights_only=True); ` +
	`safetensors.torch.save_file({k: v.contiguous().clone() for k, v in s.get("state_dict", s).items()}, "model.safetensors")`)

const metadataKey = "__metadata__"

var dtypes = map[safetensors.DType]element{
	safetensors.BOOL: {boolean, 1},
	safetensors.I8:   {signed, 1},
	safetensors.I16:  {signed, 2},
	safetensors.I32:  {signed, 4},
	safetensors.I64:  {signed, 8},
	safetensors.U8:   {unsigned, 1},
	safetensors.U16:  {unsigned, 2},
	safetensors.U32:  {unsigned, 4},
	safetensors.U64:  {unsigned, 8},
	safetensors.BF16: {bfloat, 2},
	safetensors.F16:  {float, 2},
	safetensors.F32:  {float, 4},
	safetensors.F64:  {float, 8},
}

// ReadSafetensors reads a whole safetensors file: its tensors by name, and the
// metadata in its header. As the format requires, the tensors must cover the
// data exactly, with no gaps, overlaps or trailing bytes.
func ReadSafetensors(r io.Reader) (tensors map[string]*tensor.Tensor, metadata map[string]string, err error) {
	file, err := readUpTo(nil, r, 9)
	if err != nil {
		return nil, nil, err
	}
	if err := checkMagic(file); err != nil {
		return nil, nil, err
	}
	if file, err = readUpTo(file, r, math.MaxInt64); err != nil {
		return nil, nil, err
	}
	n, header, err := safetensors.ReadMetadata(file)
	if err != nil {
		return nil, nil, fmt.Errorf("the safetensors file is damaged or cut off, or has an unsupported type (%w)", err)
	}
	text, data := file[8:8+n], file[8+n:]
	if !utf8.Valid(text) {
		return nil, nil, errors.New("the safetensors header is not UTF-8")
	}

	tensors = make(map[string]*tensor.Tensor)
	for name, info := range header.Tensors() {
		e, ok := dtypes[info.DType]
		if !ok {
			return nil, nil, fmt.Errorf("tensor %q: type %v is not supported", name, info.DType)
		}
		shape, _, err := checkShape(info.Shape)
		if err != nil {
			return nil, nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		tensors[name] = e.decode(data[info.DataOffsets[0]:info.DataOffsets[1]], shape)
	}
	return tensors, header.Metadata(), nil
}

// checkMagic tells from a file's first nine bytes whether it can be safetensors.
func checkMagic(head []byte) error {
	switch {
	case len(head) == 9 && head[8] == '{' && le.Uint64(head) < 1<<32:
		return nil
	case bytes.HasPrefix(head, []byte(zipMagic)), // torch.save since PyTorch 1.6
		len(head) > 1 && head[0] == 0x80 && 2 <= head[1] && head[1] <= 5: // a bare pickle's protocol number
		return ErrPickle
	}
	return errors.New("not a safetensors file")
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
		header[name] = &safetensors.TensorInfo{DType: safetensors.F32, Shape: shape, DataOffsets: [2]uint64{offset, end}}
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
