// Package mattest builds MAT files for tests, including forms that SciPy never writes.
package mattest

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"slices"
)

// Classes of arrays, and their flags.
const (
	Cell, Struct, Object, Char, Sparse = 1, 2, 3, 4, 5
	Double, Single, Uint8              = 6, 7, 9
	Function, Opaque                   = 16, 17
	Logical, Global, Complex           = 0x200, 0x400, 0x800
)

// A Builder writes the parts of a file.
type Builder struct{ BigEndian, Compressed bool }

func (b Builder) encode(values any) []byte {
	var order binary.ByteOrder = binary.LittleEndian
	if b.BigEndian {
		order = binary.BigEndian
	}
	raw, err := binary.Append(nil, order, values)
	if err != nil {
		panic(err)
	}
	return raw
}

// File puts a header before top-level elements.
func (b Builder) File(variables ...[]byte) []byte {
	header := fmt.Appendf(nil, "%-124s", "MATLAB 5.0 MAT-file")
	return slices.Concat(header, b.encode([]uint16{0x100, 'M'<<8 | 'I'}), slices.Concat(variables...))
}

// Element returns a tagged and padded slice of numbers, in the small form if that fits.
func (b Builder) Element(values any) []byte {
	kind := map[string]uint32{
		"[]int8": 1, "[]uint8": 2, "[]int16": 3, "[]uint16": 4, "[]int32": 5, "[]uint32": 6,
		"[]float32": 7, "[]float64": 9, "[]int64": 12, "[]uint64": 13,
	}[fmt.Sprintf("%T", values)]
	raw := b.encode(values)
	tag := []uint32{kind, uint32(len(raw))}
	if n := len(raw); 0 < n && n <= 4 {
		tag = []uint32{uint32(n)<<16 | kind}
	}
	e := append(b.encode(tag), raw...)
	return append(e, make([]byte, -len(e)&7)...)
}

// Array returns a variable with an element for each of parts. Nil dims are left out.
func (b Builder) Array(name string, class uint32, dims []int32, parts ...any) []byte {
	body := b.Element([]uint32{class, 0})
	if dims != nil {
		body = append(body, b.Element(dims)...)
	}
	letters := make([]int8, len(name))
	for i := range letters {
		letters[i] = int8(name[i])
	}
	body = append(body, b.Element(letters)...)
	for _, p := range parts {
		body = append(body, b.Element(p)...)
	}
	array := append(b.encode([]uint32{14, uint32(len(body))}), body...)
	if b.Compressed {
		return b.Compress(array)
	}
	return array
}

// Compress returns the element that holds contents as a zlib stream.
func (b Builder) Compress(contents []byte) []byte {
	var packed bytes.Buffer
	z, _ := zlib.NewWriterLevel(&packed, zlib.BestSpeed)
	_, _ = z.Write(contents)
	_ = z.Close()
	return append(b.encode([]uint32{15, uint32(packed.Len())}), packed.Bytes()...)
}
