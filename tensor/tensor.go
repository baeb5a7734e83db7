package tensor

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/simd"
)

// maxLen is the most elements whose size in bytes fits an int.
const maxLen = math.MaxInt / 4

// A Tensor is an N-dimensional array of float32. Its shape never changes.
type Tensor struct {
	a strided.Array
}

// New returns a tensor of zeros. With no shape it is a scalar.
func New(shape ...int) *Tensor {
	check("New", strided.Check(shape, maxLen))
	return From(parallel.Alloc(strided.Len(shape)), shape...)
}

// From returns a tensor whose row-major elements are data, without copying.
func From(data []float32, shape ...int) *Tensor {
	shape = slices.Clone(shape)
	check("From", strided.Check(shape, maxLen))
	if len(data) != strided.Len(shape) {
		panic(fmt.Sprintf("tensor: From: %d elements do not fill shape %v", len(data), shape))
	}
	return &Tensor{strided.Array{Data: data, Shape: shape, Strides: strided.RowMajor(shape)}}
}

// Full returns a tensor whose every element is v.
func Full(v float32, shape ...int) *Tensor {
	t := New(shape...)
	simd.Fill(t.a.Data, v)
	return t
}

// Randn returns a tensor drawn from the standard normal distribution.
func Randn(rng *rand.Rand, shape ...int) *Tensor {
	t := New(shape...)
	for i := range t.a.Data {
		t.a.Data[i] = float32(rng.NormFloat64())
	}
	return t
}

// Uniform returns a tensor drawn evenly from between lo and hi.
func Uniform(rng *rand.Rand, lo, hi float32, shape ...int) *Tensor {
	t := New(shape...)
	for i := range t.a.Data {
		// The conversion forbids a fused multiply-add, so that one seed
		// gives the same values on every architecture.
		t.a.Data[i] = lo + float32((hi-lo)*rng.Float32())
	}
	return t
}

// Shape returns a copy of the size of each axis.
func (t *Tensor) Shape() []int { return slices.Clone(t.a.Shape) }

// Dim returns the size of one axis.
func (t *Tensor) Dim(axis int) int { return t.a.Shape[t.axis("Dim", axis)] }

// Rank returns the number of axes.
func (t *Tensor) Rank() int { return len(t.a.Shape) }

// Len returns the number of elements.
func (t *Tensor) Len() int { return strided.Len(t.a.Shape) }

// At returns the element at index.
func (t *Tensor) At(index ...int) float32 { return t.a.Data[t.offset("At", index)] }

// Set stores v at index.
func (t *Tensor) Set(v float32, index ...int) { t.a.Data[t.offset("Set", index)] = v }

// Data returns the live elements in row-major order.
// It panics if t is a view that is not contiguous.
func (t *Tensor) Data() []float32 {
	if !t.a.Dense() {
		panic(fmt.Sprintf("tensor: Data: the view of shape %v is not contiguous: "+
			"Contiguous gives a copy to read, and CopyFrom writes one back", t.a.Shape))
	}
	n := t.Len()
	return t.a.Data[:n:n]
}

// Raw returns the live storage of any view: element (i, j, ...) is
// data[i*strides[0] + j*strides[1] + ...]. The caller must not change shape or strides.
func (t *Tensor) Raw() (data []float32, shape, strides []int) {
	return t.a.Data, t.a.Shape, t.a.Strides
}

// IsContiguous reports whether the elements lie in row-major order with no gaps.
func (t *Tensor) IsContiguous() bool { return t.a.Dense() }

// Contiguous returns t if it is contiguous, and a contiguous copy otherwise.
func (t *Tensor) Contiguous() *Tensor {
	if t.a.Dense() {
		return t
	}
	return t.Clone()
}

// Clone returns a contiguous copy of t.
func (t *Tensor) Clone() *Tensor {
	return compute(t.a.Shape, func(r *parallel.Runner, out strided.Array) { strided.Copy(r, out, t.a) })
}

// CopyFrom overwrites t with src, which is broadcast to t's shape.
// The two may be overlapping views.
func (t *Tensor) CopyFrom(src *Tensor) {
	if shape, err := strided.Broadcast(t.a.Shape, src.a.Shape); err != nil || !slices.Equal(shape, t.a.Shape) {
		panic(fmt.Sprintf("tensor: CopyFrom: shape %v does not broadcast to %v", src.a.Shape, t.a.Shape))
	}
	if overlap(t.a.Data, src.a.Data) {
		src = src.Clone()
	}
	r := parallel.Get()
	defer parallel.Put(r)
	strided.Copy(r, t.a, src.a)
}

// overlap reports whether a and b share memory.
func overlap(a, b []float32) bool {
	p, q := reflect.ValueOf(a).Pointer(), reflect.ValueOf(b).Pointer()
	return p < q+4*uintptr(len(b)) && q < p+4*uintptr(len(a))
}

// compute returns a new tensor that f has filled.
func compute(shape []int, f func(r *parallel.Runner, out strided.Array)) *Tensor {
	out := New(shape...)
	if out.Len() > 0 {
		r := parallel.Get()
		defer parallel.Put(r)
		f(r, out.a)
	}
	return out
}

func (t *Tensor) offset(op string, index []int) int {
	at, ok := 0, len(index) == len(t.a.Shape)
	for i := 0; ok && i < len(index); i++ {
		ok = index[i] >= 0 && index[i] < t.a.Shape[i]
		at += index[i] * t.a.Strides[i]
	}
	if !ok {
		// The clone keeps the caller's index off the heap.
		panic(fmt.Sprintf("tensor: %s: index %v is outside shape %v", op, slices.Clone(index), t.a.Shape))
	}
	return at
}

func (t *Tensor) axis(op string, axis int) int {
	axis, err := strided.Axis(axis, t.a.Shape)
	check(op, err)
	return axis
}

// check panics on a programmer's mistake, naming the operation.
func check(op string, err error) {
	if err != nil {
		panic(fmt.Sprintf("tensor: %s: %v", op, err))
	}
}
