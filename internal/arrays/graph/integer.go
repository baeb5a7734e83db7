package graph

import (
	"fmt"
	"math"
	"slices"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/simd"
)

// Integers are carried as floats.

func init() {
	register(1, 1, "x", "x, or an error unless it holds, after any `truncate` towards zero, whole numbers of the type (`int64`, `int32`, `int8`, `uint8` or `bool`) and of less than 2²⁴", Integer{})
	register(2, 2, "x, indices", "those positions, shaped as the indices are; negative ones count from the end, and one outside the axis is an error", Take{})
	register(1, 1, "x", "the position of the first largest element, or of the last, along the axis, which is kept", ArgMax{})
}

// MaxInteger is the largest integer that no other is rounded to in a float32.
const MaxInteger = 1<<24 - 1

// A Checker is an Op that cannot take all numbers. Forward is safe on any, but of no use
// unless Check accepts them.
type Checker interface {
	Check(in []Operand) error
}

// checkIntegers reports an element that is not a whole number from lo to hi.
func checkIntegers(x []float32, lo, hi int, truncate bool) error {
	for _, v := range x {
		if f := math.Trunc(float64(v)); f != float64(v) && !truncate || !(f >= float64(lo) && f <= float64(hi)) {
			return fmt.Errorf("%.10g is not a whole number from %d to %d", v, lo, hi)
		}
	}
	return nil
}

// Integer gives its input, which must hold integers of a Type. It marks a model's integer
// inputs and outputs.
type Integer struct {
	pointwise
	Type     string `json:"type"`
	Truncate bool   `json:"truncate,omitempty"` // it may hold fractions too, which are dropped
}

var integerRanges = map[string][2]int{
	"int64": {-MaxInteger, MaxInteger}, "int32": {-MaxInteger, MaxInteger}, "int8": {-128, 127}, "uint8": {0, 255}, "bool": {0, 1},
}

// Name implements Op.
func (Integer) Name() string { return "integer" }

// Shape implements Op.
func (op Integer) Shape(in []Shape) (Shape, error) {
	if _, ok := integerRanges[op.Type]; !ok {
		return nil, fmt.Errorf("%.20q is not a type of integer", op.Type)
	}
	return in[0], nil
}

// Check implements Checker.
func (op Integer) Check(in []Operand) error {
	return checkIntegers(in[0].Data, integerRanges[op.Type][0], integerRanges[op.Type][1], op.Truncate)
}

// Forward implements Op.
func (Integer) Forward(_ *parallel.Runner, in []Operand, out Operand) {
	for i, v := range in[0].Data {
		out.Data[i] = float32(math.Trunc(float64(v)))
	}
}

// Take is Gather with the positions as a second input, as in an embedding.
type Take struct {
	rowMajor
	Axis int `json:"axis"`
}

// Name implements Op.
func (Take) Name() string { return "take" }

// Shape implements Op.
func (op Take) Shape(in []Shape) (Shape, error) {
	axis, err := in[0].axis(op.Axis)
	if err != nil {
		return nil, err
	}
	return slices.Concat(in[0][:axis], in[1], in[0][axis+1:]), nil
}

func (op Take) separable(in []Shape, varies []bool) bool {
	return !varies[0] || !varies[1] && notFirst(op.Axis, in[0])
}

// Cost implements coster.
func (op Take) Cost(in []Type, out Type) kernel.Cost {
	return kernel.Cost{Work: kernel.CallWork / 8 * float64(out.Len()/in[0].Strides()[strided.Wrap(op.Axis, len(in[0].Shape))])}
}

// Check implements Checker.
func (op Take) Check(in []Operand) error {
	n := min(in[0].Shape[strided.Wrap(op.Axis, len(in[0].Shape))], MaxInteger)
	if err := checkIntegers(in[1].Data, -n, n-1, false); err != nil {
		return fmt.Errorf("indices %v do not fit input %v: %w", in[1].Shape, in[0].Shape, err)
	}
	return nil
}

// each calls f on each run of the result y, and the run of x that it comes from.
func (op Take) each(x Operand, indices, y []float32, f func(x, y []float32)) {
	axis := strided.Wrap(op.Axis, len(x.Shape))
	n, run := x.Shape[axis], x.Strides[axis]
	for k := range len(y) / run {
		i := min(max(strided.Wrap(int(indices[k%len(indices)]), n), 0), n-1)
		f(x.Data[(k/len(indices)*n+i)*run:][:run], y[k*run:][:run])
	}
}

// Forward implements Op.
func (op Take) Forward(_ *parallel.Runner, in []Operand, out Operand) {
	op.each(in[0], in[1].Data, out.Data, func(x, y []float32) { copy(y, x) })
}

// Backward implements Differentiable. The positions are constants.
func (op Take) Backward(g *Grad) {
	if g.Needs(0) {
		op.each(g.zeroed(0), g.In[1].Data, g.DOut.Data, func(dx, dy []float32) { simd.Add(dx, dx, dy) })
	}
}

// ArgMax gives the position of the largest element along Axis, which it keeps. A NaN is the largest.
type ArgMax struct {
	anyLayout
	Axis int  `json:"axis"`
	Last bool `json:"last,omitempty"` // of equal ones
}

// Name implements Op.
func (ArgMax) Name() string { return "arg_max" }

// Shape implements Op.
func (op ArgMax) Shape(in []Shape) (Shape, error) {
	axis, err := in[0].axis(op.Axis)
	if err != nil {
		return nil, err
	}
	if Fixed(MaxInteger + 1).Below(in[0][axis]) {
		return nil, fmt.Errorf("axis %d of shape %v has positions beyond %d", axis, in[0], MaxInteger)
	}
	return in[0].With(axis, one), nil
}

func (op ArgMax) separable(in []Shape, _ []bool) bool { return notFirst(op.Axis, in[0]) }

// Forward implements Op.
func (op ArgMax) Forward(_ *parallel.Runner, in []Operand, out Operand) {
	axis := strided.Wrap(op.Axis, len(out.Shape))
	n, inner := in[0].Shape[axis], in[0].Strides[axis]
	for k := range out.Data {
		x, best := in[0].Data[k/inner*n*inner+k%inner:], 0
		for i := 1; i < n; i++ {
			if v, top := x[i*inner], x[best*inner]; v > top || op.Last && v == top || math.IsNaN(float64(v)) && !math.IsNaN(float64(top)) {
				best = i
			}
		}
		out.Data[k] = float32(best)
	}
}
