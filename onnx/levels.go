package onnx

import (
	"math"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/onnx/internal/wire"
)

// levels say what the integers of a quantised tensor stand for: (integer − zero)·scale. There
// is one scale and zero, or one for each position along an axis.
type levels struct {
	typ           wire.Type
	scales, zeros []float32
	axis          int
}

// perTensor is the axis of levels that must be the same all over their tensor.
const perTensor = math.MinInt

// levels reads the scale and the zero point of x, whose integers are of a type, from two of
// the inputs. An absent scale is 1, and an absent zero point 0.
func (n *node) levels(x *value, typ wire.Type, axis, scaleInput, zeroInput int) levels {
	if typ != wire.Uint8 && typ != wire.Int8 && typ != wire.Int32 {
		n.refuse("with %v levels", typ)
	}
	l, count := levels{typ: typ, scales: []float32{1}, zeros: []float32{0}}, 1
	list := func(v *value, what string, want wire.Type) []float32 {
		if v.typ != want {
			n.fail("its %s is %v, not %v", what, v.typ, want)
		}
		if v.len() != 1 {
			if axis == perTensor || v.rank() != 1 || !x.Shape[n.axis(axis, x.rank())].Is(v.len()) {
				n.fail("a %s of shape %v does not suit a tensor of shape %v", what, v.Shape, x.Shape)
			}
			l.axis, count = n.axis(axis, x.rank()), v.len()
		}
		n.spend(v.len())
		return n.cast(n.widened(v), wire.Float32).floats
	}
	if x.empty() {
		n.refuse("on an empty tensor")
	}
	if v := n.known(scaleInput, "a scale"); v != nil {
		l.scales = n.positive(list(v, "scale", wire.Float32))
	}
	if v := n.known(zeroInput, "a zero point"); v != nil {
		l.zeros = list(v, "zero point", typ)
	}
	l.scales, l.zeros = repeated(l.scales, count), repeated(l.zeros, count)
	return l
}

// repeated makes a list of one number, or of count, into one of count.
func repeated(list []float32, count int) []float32 { return slices.Repeat(list, count/len(list)) }

func notScale(x float32) bool { return !(x > 0 && x <= graph.MaxScale) }

func (n *node) positive(scales []float32) []float32 {
	if i := slices.IndexFunc(scales, notScale); i >= 0 {
		n.fail("the scale %g is not a positive number of at most %g", scales[i], graph.MaxScale)
	}
	return scales
}

// least returns the least value of an 8-bit type.
func least(typ wire.Type) float32 {
	if typ == wire.Int8 {
		return math.MinInt8
	}
	return 0
}

// rounding returns the operation that rounds to l, which has one scale and is of 8 bits.
func (l levels) rounding() graph.Quantize {
	return graph.Quantize{Scale: l.scales[0], Zero: uint8(l.zeros[0] - least(l.typ))}
}

// along returns l's scales or zeros as a constant that broadcasts to x.
func (l levels) along(x *value, list []float32) *value {
	if len(list) == 1 {
		return floats(list)
	}
	return floats(list, ones(x.rank()-l.axis).With(0, graph.Fixed(len(list))).Ints()...)
}

// encode quantises a constant.
func (l levels) encode(x *value) *value {
	y, run, lo := constant(l.typ, x.Shape, nil, nil), x.Shape[min(l.axis+1, x.rank()):].Len().Int(), float64(least(l.typ))
	y.Name, y.bytes = x.Name, make([]byte, x.len())
	for i, f := range x.floats {
		c := i / run % len(l.scales)
		y.bytes[i] = byte(int(min(max(math.RoundToEven(float64(f/l.scales[c]))+float64(l.zeros[c]), lo), lo+255)))
	}
	return y
}
