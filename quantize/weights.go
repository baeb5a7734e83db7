package quantize

import (
	"math"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/tensor"
)

// rounded is a layer's weight in bytes, with a scale for each output channel, and the bias to go with it.
type rounded struct{ words, scales, bias *tensor.Tensor }

// round rounds a layer's weight, given the step between its input's levels and that input's mean.
// The bias takes back what the rounding adds to each channel on average.
func round(layer *graph.Value, step float32, mean *tensor.Tensor) (rounded, error) {
	weight := layer.In[1].Weight.Contiguous()
	out := weight.Shape()[0]
	size := weight.Len() / out
	values, scales, bias, excess := make([]int8, weight.Len()), tensor.New(out), layer.In[2].Weight.Clone(), tensor.New(weight.Shape()...)
	for c := range out {
		w := weight.Data()[c*size:][:size]
		// A dead channel's scale must still let its bias be a whole number that a float32 holds.
		scale := max(scaleOf(layer, c, w), abs(bias.Data()[c])/step/(1<<22), 1e-20)
		scales.Data()[c] = scale
		for i, x := range w {
			level := float32(math.RoundToEven(float64(x / scale)))
			values[c*size+i], excess.Data()[c*size+i] = int8(level), level*scale-x
		}
	}

	r := parallel.Get()
	defer parallel.Put(r)
	shift, err := graph.Compute(r, layer.Op, graph.OperandOf(mean), graph.OperandOf(excess))
	if err != nil {
		return rounded{}, err
	}
	// Either layer's result has its channels innermost.
	for pixel := range slices.Chunk(shift.Data, out) {
		simd.Axpy(-float32(out)/float32(len(shift.Data)), pixel, bias.Data())
	}
	return rounded{graph.Words(values), scales, bias}, nil
}

// biasFor returns the bias in whole steps of the layer's sums, given the step of its input. Other
// runtimes add it as an int32, and an export can then give them one.
func (r rounded) biasFor(step float32) *tensor.Tensor {
	bias := r.bias.Clone()
	for c, b := range bias.Data() {
		unit := step * r.scales.Data()[c]
		if whole := float32(math.RoundToEven(float64(b/unit))) * unit; finite(whole) {
			bias.Data()[c] = whole
		}
	}
	return bias
}

// scaleOf returns the least scale at which an output channel's weights fit in bytes, and those of
// input channels 2i and 2i+1 satisfy [simd.FitPairs], which CPUs without VNNI need for their speed.
func scaleOf(layer *graph.Value, channel int, w []float32) float32 {
	var single, pair float32
	for _, x := range w {
		single = max(single, abs(x))
	}
	pairs := func(first, taps int) {
		for i := first * taps; i+2*taps <= len(w); i += 2 * taps {
			for k := i; k < i+taps; k++ {
				pair = max(pair, abs(w[k]+w[k+taps]))
			}
		}
	}
	shape := layer.In[1].Shape.Ints()
	if conv, ok := layer.Op.(graph.Conv); ok {
		group := channel / (shape[0] / conv.Groups)
		pairs(group*shape[1]%2, shape[2]*shape[3])
	} else {
		pairs(0, 1)
		// A flattened image may be read where it lies, channels last.
		if x := layer.In[0]; isFlatten(x) && len(x.In[0].Shape) == 4 && x.In[0].Shape[1].Known() {
			pairs(0, max(len(w)/x.In[0].Shape[1].Int(), 1))
		}
	}
	return max(single/127, pair/127.9) // rounding adds less than 1 to a pair
}

func abs(x float32) float32 { return max(x, -x) }

func finite(x float32) bool { return abs(x) <= math.MaxFloat32 }
