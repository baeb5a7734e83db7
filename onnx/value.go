package onnx

import (
	"math"
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/strided"
	"github.com/quern/quern/onnx/internal/wire"
	"github.com/quern/quern/tensor"
)

// A value is what a name in an ONNX graph stands for: an input, a constant, or the result
// of a Quern operation. Import works at a definite batch size, so every shape is known, and
// so is every integer, since integers come only from shapes and constants.
type value struct {
	name  string
	typ   wire.Type // Float32, unless constant
	shape []int

	constant bool
	floats   []float32
	ints     []int64
	weight   *tensor.Tensor // of floats, kept so that graphs at two batch sizes share it

	op graph.Op
	in []*value

	narrow  *value   // what this was expanded from, which serves wherever broadcasting would expand it
	items   []*value // the tensors of a sequence, which has no typ
	refusal string   // why this cannot be used
}

// failed stands for the results of a node that was refused, and of all that depend on it.
var failed = new(value)

func floats(data []float32, shape ...int) *value {
	return &value{typ: wire.Float32, shape: shape, constant: true, floats: data}
}

func integers(typ wire.Type, data []int64, shape ...int) *value {
	return &value{typ: typ, shape: shape, constant: true, ints: data}
}

func (v *value) len() int { return strided.Len(v.shape) }

func (v *value) rank() int { return len(v.shape) }

func (v *value) integer() bool { return v.constant && v.typ != wire.Float32 }

// number returns v's element, if v is a float constant that has just one.
func (v *value) number() (float32, bool) {
	if len(v.floats) != 1 {
		return 0, false
	}
	return v.floats[0], true
}

func finite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }

// wrap returns what is left of i in an integer type.
func wrap(i int64, typ wire.Type) int64 {
	switch typ {
	case wire.Int32:
		return int64(int32(i))
	case wire.Int8:
		return int64(int8(i))
	case wire.Uint8:
		return int64(uint8(i))
	case wire.Bool:
		return truth(i != 0)
	}
	return i
}

func truth(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// toInt limits i to the size of the largest value. That keeps sums from overflowing, and
// loses nothing: a larger number is either an error or means "to the end".
func toInt(i int64) int { return int(min(max(i, -graph.MaxLen), graph.MaxLen)) }

func toInts(list []int64) []int { return mapped(list, toInt) }

func toInt64s(list []int) []int64 { return mapped(list, func(i int) int64 { return int64(i) }) }

func mapped[S, T any](list []S, f func(S) T) []T {
	out := make([]T, len(list))
	for i, x := range list {
		out[i] = f(x)
	}
	return out
}

// span returns lo, lo+1, ..., hi-1.
func span(lo, hi int) (list []int) {
	for i := lo; i < hi; i++ {
		list = append(list, i)
	}
	return list
}

func ones(n int) []int { return slices.Repeat([]int{1}, n) }
