package plan

import (
	"errors"
	"math"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// These operations work on words. A quantised value is stored as one with a quarter of the
// channels, each of four bytes, so it is scheduled, placed and joined as any other.

// A packing says how a value's words stand for it.
type packing struct {
	kernel.Levels
	axis, channels int // the axis is an image's second, or else the last
}

func (p packing) words(shape graph.Shape) graph.Shape {
	return shape.With(p.axis, graph.Fixed(kernel.Words(p.channels)))
}

// Layouts implements graph.Op.
func (p packing) Layouts(in []graph.Type, want []graph.Layout) graph.Layout {
	if p.axis == len(in[0].Shape)-1 {
		return graph.RowMajor
	}
	for i := range want {
		want[i] = graph.ChannelsLast
	}
	return graph.ChannelsLast
}

// Cost serves graph.Cost.
func (p packing) Cost([]graph.Type, graph.Type) kernel.Cost {
	return kernel.Cost{Private: 3 * float64(p.channels)}
}

// narrow makes the words of a value.
type narrow struct {
	packing
	planes bool // it takes a row-major image of up to four channels
}

func (narrow) Name() string { return "narrow" }

func (op narrow) Shape(in []graph.Shape) (graph.Shape, error) { return op.words(in[0]), nil }

func (op narrow) Layouts(in []graph.Type, want []graph.Layout) graph.Layout {
	if op.planes {
		return graph.ChannelsLast
	}
	return op.packing.Layouts(in, want)
}

var errNaN = errors.New("a NaN cannot be quantised")

// Check implements graph.Checker. A byte would hide a NaN.
func (narrow) Check(in []graph.Operand) error {
	if math.IsNaN(float64(simd.MaxOf(in[0].Data))) {
		return errNaN
	}
	return nil
}

func (op narrow) Forward(r *parallel.Runner, in []graph.Operand, out graph.Operand) {
	if op.planes {
		kernel.QuantizePlanes(r, op.Levels, out.Shape[0], op.channels, in[0].Data, out.Data)
	} else {
		kernel.Quantize(r, op.Levels, op.channels, in[0].Data, out.Data)
	}
}

// widen gives the value that words stand for. It is left only where floats are needed.
type widen struct{ packing }

func (widen) Name() string { return "widen" }

func (op widen) Shape(in []graph.Shape) (graph.Shape, error) {
	return in[0].With(op.axis, graph.Fixed(op.channels)), nil
}

func (op widen) Forward(r *parallel.Runner, in []graph.Operand, out graph.Operand) {
	kernel.Dequantize(r, op.Levels, op.channels, in[0].Data, out.Data)
}

// requantize is arithmetic from words to words.
type requantize struct {
	packing
	*kernel.Requantizer
}

func (requantize) Name() string { return "requantize" }

func (requantize) Shape(in []graph.Shape) (graph.Shape, error) { return in[0], nil }

func (op requantize) Forward(r *parallel.Runner, in []graph.Operand, out graph.Operand) {
	var other []float32
	if len(in) > 1 {
		other = in[1].Data
	}
	op.Run(r, kernel.Words(op.channels), in[0].Data, other, out.Data)
}

// A bytePool is pooling from words to words.
type bytePool struct {
	packing // of its input
	pool    graph.Pool
	to      kernel.Levels
	rank    int // if not 0, it averages whole images into a result with so many axes
}

func (bytePool) Name() string { return "byte_pool" }

func (op bytePool) Shape(in []graph.Shape) (graph.Shape, error) {
	if op.rank == 0 {
		return op.pool.Shape(in)
	}
	if pixels := in[0][2:].Len(); pixels.Known() && pixels.Int() > math.MaxInt32/255 {
		return nil, errors.New("the image is too large to average in 8 bits")
	}
	return slices.Concat(in[0][:2], graph.ShapeOf(1, 1))[:op.rank], nil
}

func (op bytePool) geometry(x []int) kernel.PoolShape {
	if op.rank > 0 {
		op.pool = graph.Pool{Kernel: [2]int(x[2:]), Window: graph.Window{Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}}}
	}
	return op.pool.Geometry(x)
}

func (op bytePool) Cost(in []graph.Type, _ graph.Type) kernel.Cost {
	s, n, tables := op.geometry(in[0].Shape), in[0].Shape[0], 4*float64(op.channels)
	rows, _ := s.Out() // each of which may be a task that makes them
	return s.Cost(n, true).Plus(kernel.Cost{Work: tables * float64(n) * float64(rows), Private: tables})
}

func (op bytePool) Forward(r *parallel.Runner, in []graph.Operand, out graph.Operand) {
	s := op.geometry(in[0].Shape)
	if s.Channels = op.channels; op.pool.Max {
		kernel.MaxPoolBytes(r, s, out.Shape[0], in[0].Data, out.Data)
	} else {
		kernel.AvgPoolBytes(r, s, op.Levels, op.to, out.Shape[0], in[0].Data, out.Data)
	}
}
