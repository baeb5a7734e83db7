// Package strided is the arithmetic of N-dimensional float32 arrays with
// arbitrary strides: broadcasting, copying, reductions and matrix products.
// Package tensor and the operations of package graph are both built on it.
//
// Functions that take a Runner allocate nothing, give the same bits at any
// thread count, and trust their caller to have checked the shapes.
package strided

import (
	"fmt"
	"math"
	"slices"
)

// An Array is a view of Data in which element (i, j, ...) is
// Data[i*Strides[0] + j*Strides[1] + ...]. No stride is negative.
type Array struct {
	Data    []float32
	Shape   []int
	Strides []int
}

// Floats returns a.Data, which makes a a kernel.Source.
func (a Array) Floats() []float32 { return a.Data }

// Len returns the number of elements of a shape that has passed Check.
func Len(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

// Check reports a shape with a negative size or more than limit elements.
func Check(shape []int, limit int) error {
	n := 1
	for _, d := range shape {
		if d < 0 {
			return fmt.Errorf("shape %v has a negative size", shape)
		}
		if d > limit/n {
			return fmt.Errorf("shape %v has more than %d elements", shape, limit)
		}
		n *= max(d, 1)
	}
	return nil
}

// RowMajor returns the strides of a dense array whose last axis varies fastest.
func RowMajor(shape []int) []int {
	strides := make([]int, len(shape))
	n := 1
	for i, d := range slices.Backward(shape) {
		strides[i] = n
		n *= d
	}
	return strides
}

// Dense reports whether a has no gaps and its last axis varies fastest.
func (a Array) Dense() bool {
	n := 1
	for i, d := range slices.Backward(a.Shape) {
		if d > 1 && a.Strides[i] != n {
			return Len(a.Shape) == 0
		}
		n *= d
	}
	return true
}

// Axis resolves an axis that counts from the end if it is negative.
func Axis(axis int, shape []int) (int, error) {
	if axis < -len(shape) || axis >= len(shape) {
		return 0, fmt.Errorf("shape %v has no axis %d", shape, axis)
	}
	return Wrap(axis, len(shape)), nil
}

// Wrap resolves a position among n that counts from the end if it is negative.
func Wrap(i, n int) int {
	if i < 0 {
		return i + n
	}
	return i
}

// Broadcast returns the shape that NumPy's rules stretch both a and b to.
func Broadcast(a, b []int) ([]int, error) {
	long, short := a, b
	if len(a) < len(b) {
		long, short = b, a
	}
	out := slices.Clone(long)
	tail := out[len(long)-len(short):]
	for i, d := range short {
		if tail[i] == 1 {
			tail[i] = d
		} else if d != 1 && d != tail[i] {
			return nil, fmt.Errorf("shapes %v and %v do not broadcast", a, b)
		}
	}
	return out, nil
}

// Reshaped returns to, with its -1, if it has one, replaced by the size that
// gives it as many elements as from.
func Reshaped(from, to []int) ([]int, error) {
	out := slices.Clone(to)
	free := slices.Index(out, -1)
	if free >= 0 {
		out[free] = 1
	}
	if Check(out, math.MaxInt) == nil {
		if n := Len(out); free >= 0 && n > 0 {
			out[free] = Len(from) / n
		}
		if Len(out) == Len(from) {
			return out, nil
		}
	}
	return nil, fmt.Errorf("shape %v cannot become %v", from, to)
}

// Permuted returns the shape whose axis i is axis axes[i] of shape.
func Permuted(shape, axes []int) ([]int, error) {
	out := make([]int, 0, len(shape))
	for i, a := range axes[:min(len(axes), len(shape))] {
		if a >= 0 && a < len(shape) && !slices.Contains(axes[:i], a) {
			out = append(out, shape[a])
		}
	}
	if len(out) != len(shape) || len(axes) != len(shape) {
		return nil, fmt.Errorf("%v is not an order of the axes of shape %v", axes, shape)
	}
	return out, nil
}

// Reduced returns shape with the given axes (all, if none is given) set to 1,
// and shape without them.
func Reduced(shape, axes []int) (kept, dropped []int, err error) {
	gone := make([]bool, len(shape))
	for _, a := range axes {
		if a, err = Axis(a, shape); err != nil {
			return nil, nil, err
		}
		if gone[a] {
			return nil, nil, fmt.Errorf("axes %v name axis %d of shape %v twice", axes, a, shape)
		}
		gone[a] = true
	}
	kept = slices.Clone(shape)
	for i, d := range shape {
		if gone[i] || len(axes) == 0 {
			kept[i] = 1
		} else {
			dropped = append(dropped, d)
		}
	}
	return kept, dropped, nil
}

// Joined returns the shape of a and b laid end to end along axis.
func Joined(a, b []int, axis int) ([]int, error) {
	axis, err := Axis(axis, a)
	if err != nil {
		return nil, err
	}
	if len(a) != len(b) || !slices.Equal(a[:axis], b[:axis]) || !slices.Equal(a[axis+1:], b[axis+1:]) {
		return nil, fmt.Errorf("shapes %v and %v differ outside axis %d", a, b, axis)
	}
	out := slices.Clone(a)
	out[axis] += b[axis]
	return out, nil
}

// Gathered returns the shape of the given positions along an axis of shape.
func Gathered(shape []int, axis int, indices []int) ([]int, error) {
	axis, err := Axis(axis, shape)
	if err != nil {
		return nil, err
	}
	for _, i := range indices {
		if i < -shape[axis] || i >= shape[axis] {
			return nil, fmt.Errorf("index %d is outside axis %d of shape %v", i, axis, shape)
		}
	}
	out := slices.Clone(shape)
	out[axis] = len(indices)
	return out, nil
}

// Multiplied returns the shape of the product of two stacks of matrices.
func Multiplied(a, b []int) ([]int, error) {
	if i, j := len(a)-2, len(b)-2; i >= 0 && j >= 0 && a[i+1] == b[j] {
		if out, err := Broadcast(a[:i], b[:j]); err == nil {
			return append(out, a[i], b[j+1]), nil
		}
	}
	return nil, fmt.Errorf("shapes %v and %v are not matrices that can be multiplied", a, b)
}
