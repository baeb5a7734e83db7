package tensorio

import (
	"encoding/binary"
	"io"
	"math"
	"slices"

	"github.com/quern/quern/internal/files/element"
	"github.com/quern/quern/tensor"
)

var le = binary.LittleEndian

// readRowMajor reads a tensor whose last axis varies fastest.
func readRowMajor(s element.Stream, shape []int) (*tensor.Tensor, error) {
	t := tensor.New(shape...)
	return t, s.Convert(t.Data())
}

// readColumnMajor reads a tensor whose first axis varies fastest.
func readColumnMajor(s element.Stream, shape []int) (*tensor.Tensor, error) {
	t := tensor.New(shape...)
	if t.Len() == 0 {
		return t, nil
	}
	return t, fill(transposed(t), s, make([]float32, min(t.Len(), 1<<22)))
}

func transposed(t *tensor.Tensor) *tensor.Tensor {
	axes := make([]int, t.Rank())
	for i := range axes {
		axes[i] = len(axes) - 1 - i
	}
	return t.Permute(axes...)
}

// fill reads a view in row-major order. Passing through buf, a block at a time,
// spares a second copy of the whole.
func fill(view *tensor.Tensor, s element.Stream, buf []float32) error {
	if view.IsContiguous() {
		return s.Convert(view.Data())
	}
	n := view.Dim(0)
	rows := len(buf) / (view.Len() / n)
	for i := 0; i < n; i += max(rows, 1) {
		if rows == 0 {
			if err := fill(view.Select(0, i), s, buf); err != nil {
				return err
			}
			continue
		}
		block := view.Slice(0, i, min(i+rows, n))
		if err := s.Convert(buf[:block.Len()]); err != nil {
			return err
		}
		block.CopyFrom(tensor.From(buf[:block.Len()], block.Shape()...))
	}
	return nil
}

// writeValues writes t's elements as little-endian float32, in row-major order.
func writeValues(w io.Writer, t *tensor.Tensor) error {
	const chunk = 1 << 14
	buf := make([]byte, 4*min(chunk, t.Len()))
	for values := range slices.Chunk(t.Contiguous().Data(), chunk) {
		for i, v := range values {
			le.PutUint32(buf[4*i:], math.Float32bits(v))
		}
		if _, err := w.Write(buf[:4*len(values)]); err != nil {
			return err
		}
	}
	return nil
}
