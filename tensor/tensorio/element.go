package tensorio

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/quern/quern/tensor"
)

// An element is a stored number type: its class and its size in bytes.
type element struct {
	class byte
	size  int
}

// The classes have NumPy's letters, where it has one.
const (
	boolean  = 'b'
	signed   = 'i'
	unsigned = 'u'
	float    = 'f'
	bfloat   = 'B'
)

var le = binary.LittleEndian

// converters turn one little-endian element into a float32.
var converters = map[element]func([]byte) float32{
	{boolean, 1}:  func(b []byte) float32 { return float32(min(b[0], 1)) },
	{signed, 1}:   func(b []byte) float32 { return float32(int8(b[0])) },
	{signed, 2}:   func(b []byte) float32 { return float32(int16(le.Uint16(b))) },
	{signed, 4}:   func(b []byte) float32 { return float32(int32(le.Uint32(b))) },
	{signed, 8}:   func(b []byte) float32 { return float32(int64(le.Uint64(b))) },
	{unsigned, 1}: func(b []byte) float32 { return float32(b[0]) },
	{unsigned, 2}: func(b []byte) float32 { return float32(le.Uint16(b)) },
	{unsigned, 4}: func(b []byte) float32 { return float32(le.Uint32(b)) },
	{unsigned, 8}: func(b []byte) float32 { return float32(le.Uint64(b)) },
	{bfloat, 2}:   func(b []byte) float32 { return math.Float32frombits(uint32(le.Uint16(b)) << 16) },
	{float, 2}:    func(b []byte) float32 { return half(le.Uint16(b)) },
	{float, 4}:    func(b []byte) float32 { return math.Float32frombits(le.Uint32(b)) },
	{float, 8}:    func(b []byte) float32 { return float32(math.Float64frombits(le.Uint64(b))) },
}

// decode converts little-endian elements, which must fill the shape, to a tensor.
func (e element) decode(raw []byte, shape []int) *tensor.Tensor {
	t := tensor.New(shape...)
	values := t.Data()
	if e == (element{float, 4}) { // nearly every large file, so spare it a call per value
		for i := range values {
			values[i] = math.Float32frombits(le.Uint32(raw[4*i:]))
		}
		return t
	}
	convert := converters[e]
	for i := range values {
		values[i] = convert(raw[i*e.size:])
	}
	return t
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

// maxRank is NumPy's limit on the number of axes.
const maxRank = 64

// checkShape converts stored dimensions and counts their elements. It refuses
// a shape whose size in bytes could overflow, even one that also has an empty axis.
func checkShape(dims []uint64) (shape []int, count int, err error) {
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
