// Package mattest builds MAT files for tests, including forms that SciPy never writes.
package mattest

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
)

// Classes of arrays, and their flags.
const (
	Cell     = 1
	Struct   = 2
	Char     = 4
	Sparse   = 5
	Double   = 6
	Single   = 7
	Uint8    = 9
	Function = 16
	Opaque   = 17

	Logical = 0x200
	Global  = 0x400
	Complex = 0x800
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

// A compressor takes longer to make than a fuzzer takes to try an input.
var compressors = sync.Pool{New: func() any {
	z, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed)
	return z
}}

// Compress returns the element that holds contents as a zlib stream.
func (b Builder) Compress(contents []byte) []byte {
	var packed bytes.Buffer
	z := compressors.Get().(*zlib.Writer)
	defer compressors.Put(z)
	z.Reset(&packed)
	_, _ = z.Write(contents)
	_ = z.Close()
	return append(b.encode([]uint32{15, uint32(packed.Len())}), packed.Bytes()...)
}
