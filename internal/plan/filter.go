package plan

import (
	"fmt"
	"math"
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/kernel"
	"github.com/quern/quern/internal/parallel"
	"github.com/quern/quern/internal/strided"
)

// A filter is the operation that most of a model's time goes to: a convolution
// with packed weights, then a bias, an optional second input as addend, a clamp
// and an activation. A matrix product is a 1×1 filter on images of one pixel.
type filter struct {
	shape    kernel.ConvShape
	product  bool
	channels int // if not zero, a product's rows are channels-last images with so many
	axis     int // of the result's channels
	bias     []float32
	clamp    kernel.Clamp
	then     kernel.Activation // or nil
	packed   *kernel.Filter

	// What finalWeight works from.
	weight     []float32 // the graph's own, so not to be changed
	transposed bool      // weight is in×out
	scale      []float32 // for each channel of the result, or nil
	order      []int     // if not nil, input channel i is the weight's channel order[i]
}

func newConvolution(shape kernel.ConvShape, weight []float32) *filter {
	return &filter{shape: shape, axis: 1, weight: weight}
}

func newProduct(in int, result []int, weight []float32, transposed bool) *filter {
	pixel := kernel.Window{H: 1, W: 1, KH: 1, KW: 1, StrideH: 1, StrideW: 1, DilationH: 1, DilationW: 1}
	axis := len(result) - 1
	return &filter{
		shape:   kernel.ConvShape{Window: pixel, In: in, Out: result[axis], Groups: 1},
		product: true, axis: axis, weight: weight, transposed: transposed,
	}
}

// rescale makes each channel scale·y + shift. It declines unless all are finite,
// because an infinite weight would turn infinite results into NaN.
func (f *filter) rescale(affine func(channel int) (scale, shift float64)) bool {
	scales, biases := make([]float32, f.shape.Out), make([]float32, f.shape.Out)
	for c := range scales {
		scale, bias := affine(c)
		if f.bias != nil {
			bias += scale * float64(f.bias[c])
		}
		if f.scale != nil {
			scale *= float64(f.scale[c])
		}
		if !(math.Abs(scale) <= math.MaxFloat32 && math.Abs(bias) <= math.MaxFloat32) {
			return false
		}
		scales[c], biases[c] = float32(scale), float32(bias)
	}
	f.scale, f.bias = scales, biases
	return true
}

// Name implements graph.Op.
func (*filter) Name() string { return "filter" }

// Shape implements graph.Op. The rewriter saw only two batch sizes, so it checks
// that this one too gives the shapes that f was packed for.
func (f *filter) Shape(in []graph.Type) ([]int, error) {
	x, s := in[0].Shape, f.shape
	var shape []int
	var ok bool
	switch {
	case !f.product:
		oh, ow := s.Window.Out()
		shape, ok = []int{x[0], s.Out, oh, ow}, slices.Equal(x[1:], []int{s.In, s.H, s.W})
	case f.channels > 0:
		shape, ok = []int{x[0], s.Out}, x[1] == f.channels && x[1]*x[2]*x[3] == s.In
	default:
		shape, ok = append(slices.Clone(x[:f.axis]), s.Out), x[f.axis] == s.In
	}
	if !ok || len(in) == 2 && !slices.Equal(in[1].Shape, shape) {
		return nil, fmt.Errorf("input %v does not fit the weights", x)
	}
	return shape, nil
}

// Layouts implements graph.Op.
func (f *filter) Layouts(_ []graph.Type, want []graph.Layout) graph.Layout {
	if f.channels > 0 {
		want[0] = graph.ChannelsLast
	}
	if f.product {
		return graph.RowMajor
	}
	for i := range want {
		want[i] = graph.ChannelsLast
	}
	return graph.ChannelsLast
}

// images returns how many images, or rows of a product, so many elements are.
func (f *filter) images(elements int) int { return elements / (f.shape.H * f.shape.W * f.shape.In) }

// Cost serves graph.Cost.
func (f *filter) Cost(x []int) kernel.Cost { return f.packed.Cost(f.images(strided.Len(x))) }

// Forward implements graph.Op.
func (f *filter) Forward(r *parallel.Runner, in []graph.Operand, out graph.Operand) {
	x := in[0].Data
	f.packed.Conv(r, f.images(len(x)), x, out.Data, f.epilogue(in[1:]))
}

// epilogue takes the inputs that follow f's own: none, or the addend.
func (f *filter) epilogue(addend []graph.Operand) kernel.Epilogue {
	ep := kernel.Epilogue{Bias: f.bias, Clamp: f.clamp}
	if len(addend) > 0 {
		ep.Add = addend[0].Data
	}
	return ep
}

// filterOf returns op's filter, if it has just one, and how many inputs come before any addend.
func filterOf(op graph.Op) (f *filter, own int) {
	switch op := op.(type) {
	case *filter:
		return op, 1
	case *prepared:
		return op.filter, op.own()
	}
	return nil, 0
}
