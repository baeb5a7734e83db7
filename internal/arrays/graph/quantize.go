package graph

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/tensor"
)

func init() {
	register(1, 1, "x", "the nearest of the 256 levels (b − zero)·scale, for b from 0 to 255; ties go to the even b − zero", Quantize{})
	register(1, 1, "x", "`quantize`, with levels that just span x and 0", DynamicQuantize{})
	register(2, 3, "weight (`I8`), scale, [zero]", "(weight − zero)·scale, with one positive scale and one whole zero, or one for each position along the axis", Dequantize{})
}

// Quantize rounds to the levels that a byte can stand for. Its result is float32, as every
// value is. The planner keeps it in bytes, and has 8-bit kernels make and read it.
type Quantize struct {
	pointwise
	Scale float32 `json:"scale"`
	Zero  uint8   `json:"zero,omitempty"`
}

// Name implements Op.
func (Quantize) Name() string { return "quantize" }

// Levels describes op to the kernels.
func (op Quantize) Levels() kernel.Levels { return kernel.Levels{Scale: op.Scale, Zero: op.Zero} }

// Shape implements Op.
func (op Quantize) Shape(in []Shape) (Shape, error) { return in[0], checkScale(op.Scale) }

// MinScale and MaxScale keep the reciprocals and products of scales finite.
const (
	MinScale = 1e-30
	MaxScale = 1e30
)

func checkScale(scale float32) error {
	if !(scale >= MinScale && scale <= MaxScale) {
		return fmt.Errorf("the scale %v is not a positive number from 1e-30 to 1e30", scale)
	}
	return nil
}

// Forward implements Op.
func (op Quantize) Forward(r *parallel.Runner, in []Operand, out Operand) {
	rounding.forward(r, in[0], out, op.Scale, float32(op.Zero))
}

var rounding = function{
	apply: func(c chunk) {
		const whole = 3 << 22 // adding it leaves no bits for a fraction
		simd.Fill(c.t, c.a)
		simd.Div(c.y, c.x, c.t)
		simd.Clamp(c.y, c.y, -c.b, 255-c.b)
		simd.Affine(c.y, c.y, 1, whole)
		simd.Affine(c.y, c.y, 1, -whole)
		simd.Affine(c.y, c.y, c.a, 0)
	},
}

// DynamicQuantize is Quantize with the levels that [kernel.LevelsOf] finds in each call. So
// the samples of a batch affect each other.
type DynamicQuantize struct{ anyLayout }

// Name implements Op.
func (DynamicQuantize) Name() string { return "dynamic_quantize" }

// Shape implements Op.
func (DynamicQuantize) Shape(in []Shape) (Shape, error) { return in[0], nil }

// Forward implements Op.
func (DynamicQuantize) Forward(r *parallel.Runner, in []Operand, out Operand) {
	l := kernel.LevelsOf(&r.Scratch, in[0].Data)
	rounding.forward(r, in[0], out, l.Scale, float32(l.Zero))
}

// Dequantize gives the real numbers of an 8-bit weight of shape To. Its first input is a weight
// that [Words] made, and the others are weights too.
type Dequantize struct {
	rowMajor
	To   []int `json:"shape"`
	Axis int   `json:"axis,omitempty"`
}

// Words returns a weight that holds signed bytes, four in each element.
func Words(values []int8) *tensor.Tensor {
	w := tensor.New(kernel.Words(len(values)))
	copy(simd.Bytes[int8](w.Data()), values)
	return w
}

// Values returns the signed bytes in op's first input, which are not to be changed.
func (op Dequantize) Values(words []float32) []int8 {
	return simd.Bytes[int8](words)[:Type{Shape: op.To}.Len()]
}

// Name implements Op.
func (Dequantize) Name() string { return "dequantize" }

// Shape implements Op.
func (op Dequantize) Shape(in []Shape) (Shape, error) {
	if err := CheckShape(op.To); err != nil {
		return nil, err
	}
	words, scales := ShapeOf(kernel.Words(Type{Shape: op.To}.Len())), in[1]
	switch {
	case op.Axis < 0 || op.Axis >= len(op.To) || !slices.Equal(in[0], words):
		return nil, fmt.Errorf("a weight of shape %v has no axis %d, or is not held in %v words", op.To, op.Axis, in[0])
	case len(scales) != 1 || !scales[0].Is(1) && !scales[0].Is(op.To[op.Axis]) || !slices.Equal(in[len(in)-1], scales):
		return nil, fmt.Errorf("scales and zeros of shapes %v do not fit axis %d of the weight %v", in[1:], op.Axis, op.To)
	}
	return ShapeOf(op.To...), nil
}

// checkWeights reports inputs that are not as the operation needs them.
func (Dequantize) checkWeights(in []*Value) error {
	if slices.ContainsFunc(in, func(x *Value) bool { return x.Weight == nil }) {
		return errors.New("its inputs must be weights")
	}
	for _, scale := range in[1].Weight.Contiguous().Data() {
		if err := checkScale(scale); err != nil {
			return err
		}
	}
	notByte := func(zero float32) bool {
		return !(zero >= -128 && zero <= 127) || float64(zero) != math.Trunc(float64(zero))
	}
	if len(in) == 3 && slices.ContainsFunc(in[2].Weight.Contiguous().Data(), notByte) {
		return errors.New("a zero is not a whole number from -128 to 127")
	}
	return nil
}

// Forward implements Op.
func (op Dequantize) Forward(_ *parallel.Runner, in []Operand, out Operand) {
	values, scales, run := op.Values(in[0].Data), in[1].Data, out.Strides[op.Axis]
	for i := range len(values) / run {
		var zero float32
		if len(in) == 3 {
			zero = in[2].Data[i%len(scales)]
		}
		for k, v := range values[i*run:][:run] {
			out.Data[i*run+k] = (float32(v) - zero) * scales[i%len(scales)]
		}
	}
}

// Transposed returns the transpose of an 8-bit weight that is a matrix.
func Transposed(matrix []int8, cols int) []int8 {
	out, rows := make([]int8, len(matrix)), len(matrix)/cols
	for row := range rows {
		for col, v := range matrix[row*cols:][:cols] {
			out[col*rows+row] = v
		}
	}
	return out
}

// Moves reports whether each element of op's result is one of its one input's, or zero. What
// was quantised then stays on its levels.
func Moves(op Op) bool {
	switch op := op.(type) {
	case Identity, Reshape, Squeeze, Permute, Slice, Gather:
		return true
	case Pool:
		return op.Max
	case Pad:
		return op.Value == 0
	}
	return false
}

// AveragesEvenly reports whether v is a mean over the pixels of images, or over windows
// that all have one divisor. Sums of bytes can give those.
func AveragesEvenly(v *Value) bool {
	switch op := v.Op.(type) {
	case Reduce:
		return op.Kind == Mean && len(v.In[0].Shape) == 4 && len(op.Axes) == 2 && strided.Wrap(op.Axes[0], 4)+strided.Wrap(op.Axes[1], 4) == 2+3
	case AdaptivePool:
		return !op.Max && op.Size == [2]int{1, 1}
	case Pool:
		return !op.Max && !op.Ceil && (op.CountPad || op.Pad == [4]int{})
	}
	return false
}
