// Package element converts the number types of array files to float32.
package element

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
)

// A Type is a stored number type: its class and its size in bytes.
type Type struct {
	Class byte
	Size  int
}

// The classes have NumPy's letters, where it has one.
const (
	Bool     = 'b'
	Signed   = 'i'
	Unsigned = 'u'
	Float    = 'f'
	BFloat   = 'B'
)

var le = binary.LittleEndian

// converters turn one little-endian element into a float32.
var converters = map[Type]func([]byte) float32{
	{Bool, 1}:     func(b []byte) float32 { return float32(min(b[0], 1)) },
	{Signed, 1}:   func(b []byte) float32 { return float32(int8(b[0])) },
	{Signed, 2}:   func(b []byte) float32 { return float32(int16(le.Uint16(b))) },
	{Signed, 4}:   func(b []byte) float32 { return float32(int32(le.Uint32(b))) },
	{Signed, 8}:   func(b []byte) float32 { return float32(int64(le.Uint64(b))) },
	{Unsigned, 1}: func(b []byte) float32 { return float32(b[0]) },
	{Unsigned, 2}: func(b []byte) float32 { return float32(le.Uint16(b)) },
	{Unsigned, 4}: func(b []byte) float32 { return float32(le.Uint32(b)) },
	{Unsigned, 8}: func(b []byte) float32 { return float32(le.Uint64(b)) },
	{BFloat, 2}:   func(b []byte) float32 { return math.Float32frombits(uint32(le.Uint16(b)) << 16) },
	{Float, 2}:    func(b []byte) float32 { return half(le.Uint16(b)) },
	{Float, 4}:    func(b []byte) float32 { return math.Float32frombits(le.Uint32(b)) },
	{Float, 8}:    func(b []byte) float32 { return float32(math.Float64frombits(le.Uint64(b))) },
}

// Valid reports whether t can be converted.
func (t Type) Valid() bool { return converters[t] != nil }

// A Stream is a run of stored numbers of one type.
type Stream struct {
	io.Reader
	Type      Type
	BigEndian bool
}

// Convert fills dst with the next numbers, rounded to nearest.
func (s Stream) Convert(dst []float32) error {
	if s.Type == (Type{Float, 4}) {
		return s.read(dst)
	}
	const chunk = 1 << 13
	size, convert := s.Type.Size, converters[s.Type]
	buf := make([]byte, size*min(chunk, len(dst)))
	for values := range slices.Chunk(dst, chunk) {
		raw := buf[:size*len(values)]
		if _, err := io.ReadFull(s, raw); err != nil {
			return err
		}
		if s.BigEndian {
			swap(raw, size)
		}
		if s.Type == (Type{Unsigned, 1}) { // pixels are many, so spare them a call per value
			for i, b := range raw {
				values[i] = float32(b)
			}
			continue
		}
		for i := range values {
			values[i] = convert(raw[i*size:])
		}
	}
	return nil
}

// read is Convert for float32, which goes straight to its place.
func (s Stream) read(dst []float32) error {
	const chunk = 1 << 18 // bytes, which a reader that also hashes them finds in cache
	for raw := range slices.Chunk(Bytes(dst), chunk) {
		if _, err := io.ReadFull(s, raw); err != nil {
			return err
		}
		if s.BigEndian == littleEndian {
			swap(raw, 4)
		}
	}
	return nil
}

// swap reverses the bytes of each number.
func swap(raw []byte, size int) {
	for e := range slices.Chunk(raw, size) {
		slices.Reverse(e)
	}
}

// half widens an IEEE 754 binary16 number.
func half(h uint16) float32 {
	sign, exp, frac := uint32(h>>15)<<31, uint32(h>>10&0x1f), uint32(h&0x3ff)
	switch exp {
	case 0:
		return math.Float32frombits(sign | math.Float32bits(float32(frac)*0x1p-24))
	case 0x1f:
		return math.Float32frombits(sign | 0xff<<23 | frac<<13)
	}
	return math.Float32frombits(sign | (exp+127-15)<<23 | frac<<13)
}

// maxRank is NumPy's limit on the number of axes.
const maxRank = 64

// Shape converts stored dimensions and counts their elements. It refuses a shape
// whose size in bytes could overflow, even one that also has an empty axis.
func Shape(dims []uint64) (shape []int, count int, err error) {
	if len(dims) > maxRank {
		return nil, 0, fmt.Errorf("%d axes are too many", len(dims))
	}
	shape, count = make([]int, len(dims)), 1
	room := uint64(math.MaxInt / 8)
	for i, d := range dims {
		if d > room {
			return nil, 0, fmt.Errorf("shape %v is too large", dims)
		}
		room /= max(d, 1)
		shape[i] = int(d)
		count *= int(d)
	}
	return shape, count, nil
}
