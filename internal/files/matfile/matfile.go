// Package matfile walks through the variables of a MATLAB level 5 file, which is
// what save writes with -v6 or -v7. It allocates nothing by what a file claims:
// the caller sees each shape, and decides where the values go.
package matfile

import (
	"bufio"
	"cmp"
	"compress/flate"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/quern/quern/internal/files/element"
)

// A Variable is a named array.
type Variable struct {
	Name string

	// Other is empty for a real numeric or logical array. For any other it says what
	// that is, such as "struct", and the fields below are not set.
	Other string

	Shape  []int
	Len    int
	Values element.Stream // column-major, in a type that may be narrower than the array's class
}

// A file is a series of data elements: a type, a size and that many bytes.
const (
	miMatrix     = 14
	miCompressed = 15
)

var numberTypes = map[uint32]element.Type{
	1: {Class: element.Signed, Size: 1}, 2: {Class: element.Unsigned, Size: 1},
	3: {Class: element.Signed, Size: 2}, 4: {Class: element.Unsigned, Size: 2},
	5: {Class: element.Signed, Size: 4}, 6: {Class: element.Unsigned, Size: 4},
	7: {Class: element.Float, Size: 4}, 9: {Class: element.Float, Size: 8},
	12: {Class: element.Signed, Size: 8}, 13: {Class: element.Unsigned, Size: 8},
}

// The first word of an array holds its class and flags.
const (
	mxDouble    = 6 // the first numeric class
	mxUint64    = 15
	mxOpaque    = 17 // a string, table or other classdef object, which has no dimensions
	complexFlag = 0x800
)

var otherClasses = map[byte]string{1: "cell", 2: "struct", 3: "object", 4: "char", 5: "sparse", 16: "function", mxOpaque: "object"}

const (
	maxField     = 4096 // bytes of a name or of dimensions
	maxExpansion = 1032 // of deflate
)

var errCutOff = errors.New("the MAT file is cut off")

func errDamaged(format string, args ...any) error {
	return fmt.Errorf("the MAT file is damaged: "+format, args...)
}

// Walk calls visit for each variable in the size bytes of r. Visit reads all of a
// variable's values or none. Those that it leaves are not decompressed.
func Walk(r io.Reader, size int64, visit func(Variable) error) error {
	head := make([]byte, min(size, headerSize))
	if _, err := io.ReadFull(r, head); err != nil {
		return explain(err)
	}
	order, err := byteOrder(head)
	if err != nil {
		return err
	}
	w := walker{ByteOrder: order, visit: visit, packed: bufio.NewReader(nil)}
	file := &io.LimitedReader{R: bufio.NewReaderSize(r, int(min(size, 1<<16))), N: size - headerSize}
	for file.N > 0 {
		if err := w.next(file); err != nil {
			return explain(err)
		}
	}
	return nil
}

func explain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutOff
	}
	return err
}

type walker struct {
	binary.ByteOrder
	visit    func(Variable) error
	packed   *bufio.Reader
	inflater io.Reader // shared by all variables, since it is costly to make
}

// next reads one top-level element.
func (w *walker) next(file *io.LimitedReader) error {
	kind, body, _, err := w.element(file)
	switch {
	case err != nil:
	case kind == miCompressed:
		err = w.compressed(body)
	case kind == miMatrix:
		_, err = w.array(body)
	default:
		err = errDamaged("an element of type %d stands where a variable should", kind)
	}
	if err == nil {
		_, err = io.CopyN(io.Discard, body, body.N)
	}
	return err
}

// element reads a tag. It returns the element's type, its bytes, and the number of
// bytes that pad it within an array.
func (w *walker) element(r *io.LimitedReader) (kind uint32, body *io.LimitedReader, padding int64, err error) {
	var word [4]byte
	if _, err := io.ReadFull(r, word[:]); err != nil {
		return 0, nil, 0, err
	}
	kind = w.Uint32(word[:])
	if size := int64(kind >> 16); size > 4 {
		return 0, nil, 0, errDamaged("a small element claims %d bytes", size)
	} else if size > 0 { // up to four bytes share eight with their type and size
		return kind & 0xffff, &io.LimitedReader{R: r, N: size}, 4 - size, nil
	}
	if _, err := io.ReadFull(r, word[:]); err != nil {
		return 0, nil, 0, err
	}
	size := int64(w.Uint32(word[:]))
	if size > r.N {
		return 0, nil, 0, errCutOff
	}
	return kind, &io.LimitedReader{R: r, N: size}, -size & 7, nil
}

// compressed reads an array from a zlib stream.
func (w *walker) compressed(body *io.LimitedReader) (err error) {
	r := &io.LimitedReader{R: inflating{w}, N: body.N * maxExpansion}
	w.packed.Reset(body)
	if z, ok := w.inflater.(zlib.Resetter); ok {
		err = z.Reset(w.packed, nil)
	} else {
		w.inflater, err = zlib.NewReader(w.packed)
	}
	if err != nil {
		return errDamaged("%w", err)
	}
	kind, array, _, err := w.element(r)
	if err != nil {
		return err
	}
	if kind != miMatrix {
		return errDamaged("an element of type %d stands where a variable should", kind)
	}
	if read, err := w.array(array); err != nil || !read {
		return err
	}

	// Only padding is left, and reading past it verifies the checksum. Some versions
	// of MATLAB leave the stream unfinished, without one.
	switch _, err := io.CopyN(io.Discard, r, 8); {
	case err == nil:
		return errDamaged("an array is longer than its shape")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil
	default:
		return err
	}
}

// inflating reads from the inflater, and words its errors.
type inflating struct{ *walker }

func (r inflating) Read(p []byte) (int, error) {
	n, err := r.inflater.Read(p)
	if errors.Is(err, zlib.ErrChecksum) || errors.As(err, new(flate.CorruptInputError)) {
		err = errDamaged("%w", err)
	}
	return n, err
}

// array visits one variable, and reports whether its values were read.
func (w *walker) array(r *io.LimitedReader) (read bool, err error) {
	if r.N == 0 {
		return false, nil
	}
	flags, err := w.field(r)
	if err != nil {
		return false, err
	}
	if len(flags) != 8 {
		return false, errDamaged("an array has no flags")
	}
	class := byte(w.Uint32(flags))
	var dims []byte
	if class != mxOpaque {
		if dims, err = w.field(r); err != nil {
			return false, err
		}
	}
	name, err := w.field(r)
	if err != nil || len(name) == 0 { // the nameless array is the subsystem, where MATLAB keeps objects
		return false, err
	}

	v := Variable{Name: string(name)}
	switch {
	case class < mxDouble || class > mxUint64:
		v.Other = cmp.Or(otherClasses[class], "unknown")
		return false, w.visit(v)
	case w.Uint32(flags)&complexFlag != 0:
		v.Other = "complex"
		return false, w.visit(v)
	}
	if v.Shape, v.Len, err = w.shape(dims); err != nil {
		return false, errDamaged("%.64q: %w", name, err)
	}
	kind, values, _, err := w.element(r)
	if err != nil {
		return false, err
	}
	number, ok := numberTypes[kind]
	if !ok || values.N != int64(v.Len*number.Size) {
		return false, errDamaged("%.64q has shape %v, but %d bytes of type %d", name, v.Shape, values.N, kind)
	}
	v.Values = element.Stream{Reader: values, Type: number, BigEndian: w.ByteOrder == binary.BigEndian}
	err = w.visit(v)
	return values.N == 0, err
}

// field reads one of the short elements that describe an array.
func (w *walker) field(r *io.LimitedReader) ([]byte, error) {
	_, body, padding, err := w.element(r)
	if err != nil {
		return nil, err
	}
	if body.N > maxField {
		return nil, errDamaged("an array's description claims %d bytes", body.N)
	}
	field := make([]byte, body.N+padding)
	_, err = io.ReadFull(r, field)
	return field[:body.N], err
}

func (w *walker) shape(field []byte) (shape []int, count int, err error) {
	dims := make([]uint64, len(field)/4)
	for i := range dims {
		dims[i] = uint64(w.Uint32(field[4*i:]))
		if dims[i] > math.MaxInt32 {
			return nil, 0, errors.New("a dimension is negative")
		}
	}
	return element.Shape(dims)
}
