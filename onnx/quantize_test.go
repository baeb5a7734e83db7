package onnx

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/onnx/internal/wire"
	"github.com/quern/quern/tensor"
)

// quantised starts a file in which q is x in steps of 2 (ties go to the even step) from the zero point 10.
func quantised(shape ...int) *draft {
	return newDraft(21, shape...).number("one", 1).number("two", 2).number("half", 0.5).floats("scales", []float32{1, 0.5}, 2).
		typed("ten", wire.Uint8, []int{10}).typed("minus", wire.Int8, []int{-100}).typed("bias", wire.Int32, []int{3, -8}, 2).
		typed("zeros", wire.Uint8, []int{200, 0}, 2).do("q = QuantizeLinear x two ten")
}

// quantisedCases have results that can be worked out by hand. An input of 1, 2, 3, 4 is rounded to 0, 2, 4, 4.
func quantisedCases() []importCase {
	const float = int(wire.Float32)
	row := func() *draft { return quantised(1, 4) }
	// By column, m is 1, 0, 0, 1 and 0, 2, 6, 0 less its zeros. The kernels of k are 1, 2 and 4, 2.
	matrix := func() *draft { return row().typed("m", wire.Uint8, []int{201, 0, 200, 2, 200, 6, 201, 0}, 4, 2) }
	image := func() *draft { return quantised(1, 1, 1, 4).typed("k", wire.Uint8, []int{201, 202, 4, 2}, 2, 1, 1, 2) }
	// 1, 2, 3, 4 times this are -10, 0, 300, 500, for which the scale is 2 and the zero point 5.
	dynamic := func(d *draft) *draft {
		return d.floats("spread", []float32{-10, 0, 100, 125}, 4).do("u = Mul x spread").do("d s z = DynamicQuantizeLinear u")
	}
	return []importCase{
		{"pair", row().do("y = DequantizeLinear q two ten"), values(1, 4)(0, 2, 4, 4)},
		{"pair of other levels", row().do("y = DequantizeLinear q half"), values(1, 4)(5, 5.5, 6, 6)},
		{"the integers", row().do("y = Cast q", "to", float), values(1, 4)(10, 11, 12, 12)},
		{"saturated int8", row().number("fine", 1./64).do("r = QuantizeLinear x fine minus").do("y = Cast r", "to", float), values(1, 4)(-36, 28, 92, 127)},
		{"by channel", quantised(2, 2).do("y = DequantizeLinear q scales zeros"), values(2, 2)(-190, 5.5, -188, 6)},
		{"padded with 0", row().ints("p", 0, 1, 0, 0).do("r = Pad q p").do("y = DequantizeLinear r two ten"), values(1, 5)(-20, 0, 2, 4, 4)},
		{"padded with a level", row().ints("p", 0, 1, 0, 0).do("r = Pad q p ten").do("y = DequantizeLinear r two ten"), values(1, 5)(0, 0, 2, 4, 4)},
		{"pooled", quantised(1, 1, 4).do("r = MaxPool q", "kernel_shape", []int{2}).do("y = Cast r", "to", float), values(1, 1, 3)(11, 12, 12)},
		{"split", row().do("a b = Split q", "axis", 1, "num_outputs", 2).do("r = QLinearMul a two ten b two ten one ten").
			do("y = DequantizeLinear r one ten"), values(1, 2)(0, 8)},
		{"joined", row().do("r = QLinearConcat one ten q two ten q one ten", "axis", 1).do("y = Cast r", "to", float), values(1, 8)(10, 12, 14, 14, 10, 11, 12, 12)},
		{"looked up", quantised(2).typed("table", wire.Int8, []int{0, 0, -100, -90, 20, 127}, 3, 2).do("i = Cast x", "to", int(wire.Int64)).
			do("r = Gather table i").do("y = DequantizeLinear r half minus"), values(2, 2)(0, 5, 60, 113.5)},
		{"dead channel's product", matrix().floats("tiny", []float32{1e-40, 1}, 2).do("y = QGemm q two ten m tiny zeros"), values(1, 2)(0, 28)},
		{"QDQ product", matrix().do("a = DequantizeLinear q two ten").do("w = DequantizeLinear m scales zeros").do("y = MatMul a w"), values(1, 2)(4, 14)},
		{"weight quantised at load", row().floats("f", []float32{1.2, 0, 0, 1.1, 0, 2.9, 0.9, -7}, 4, 2).do("m = QuantizeLinear f scales zeros").
			do("a = DequantizeLinear q two ten").do("w = DequantizeLinear m scales zeros").do("y = MatMul a w"), values(1, 2)(4, 14)},
		{"QLinearMatMul product", matrix().do("r = QLinearMatMul q two ten m scales zeros half ten").do("y = Cast r", "to", float), values(1, 2)(18, 38)},
		{"QGemm product", matrix().do("y = QGemm q two ten m scales zeros bias", "alpha", float32(2)), values(1, 2)(20, 12)},
		{"QLinearConv product", image().do("r = QLinearConv q two ten k scales zeros one ten bias").do("y = Cast r", "to", float),
			values(1, 2, 1, 3)(20, 26, 28, 4, 10, 14)},
		{"integer sums", matrix().do("r = MatMulInteger q m ten zeros").do("y = Cast r", "to", float), values(1, 2)(2, 14)},
		{"dynamic integers", dynamic(row()).do("a = Cast d", "to", float).do("b = Cast z", "to", float).do("y = Sum a b s"), values(1, 4)(7, 12, 162, 262)},
		{"dynamic scale of nothing", row().do("u = Sub x x").do("d s z = DynamicQuantizeLinear u").do("y = Mul x s"), values(1, 4)(1, 2, 3, 4)},
		{"dynamic sums", dynamic(matrix()).do("r = MatMulInteger d m z zeros").do("y = Cast r", "to", float), values(1, 2)(245, 900)},
		{"dynamic product", dynamic(matrix()).do("r = MatMulInteger d m z zeros").do("f = Cast r", "to", float).
			do("both = Mul s scales").do("y = Mul f both"), values(1, 2)(490, 900)},
		{"dynamic convolution product", dynamic(image()).floats("b", []float32{1, 2}, 2, 1, 1).do("r = ConvInteger d k z zeros").
			do("f = Cast r", "to", float).do("both = Mul half s").do("g = Mul both f").do("y = Add g b"), values(1, 2, 1, 3)(-4, 301, 651, -18, 302, 1102)},
		{"dynamic sums scaled by column", dynamic(image()).floats("c", []float32{1, 2, 3}, 3).do("r = ConvInteger d k z zeros").
			do("f = Cast r", "to", float).do("both = Mul c s").do("y = Mul both f"), values(1, 2, 1, 3)(-10, 1200, 3900, -40, 1200, 6600)},
	}
}

func TestQuantisedOperators(t *testing.T) {
	for _, c := range quantisedCases() {
		t.Run(c.name, func(t *testing.T) {
			m := c.file.load(t)
			var native bytes.Buffer
			must(m, m.Write(&native))(t)
			x := counting(mapped(c.file.Inputs[0].Shape, func(d wire.Dim) int { return int(d.Size) })...)
			for _, m := range []*infer.Model{m, must(LoadBytes(exported(t, m)))(t), must(infer.LoadBytes(native.Bytes()))(t)} {
				agree(t, run(t, m, x), c.want)
				if strings.HasSuffix(c.name, "product") && countByteProducts(m) != 1 {
					t.Errorf("there is no 8-bit product in %s", operations(m))
				}
			}
		})
	}
}

// countByteProducts counts the operations that read a quantised value and an 8-bit weight.
func countByteProducts(m *infer.Model) (count int) {
	for _, v := range infer.Source(m).Nodes {
		if name := v.Op.Name(); (name == "conv" || name == "linear") && byOutput(v.In[1]) && v.In[0].Op != nil && strings.HasSuffix(v.In[0].Op.Name(), "quantize") {
			count++
		}
	}
	return count
}

func TestBadScalesAreRefused(t *testing.T) {
	for phrase, scale := range map[string]*tensor.Tensor{
		"scale 0 ": tensor.Full(0), "scale -1 ": tensor.Full(-1), "scale NaN": tensor.Full(float32(math.NaN())), "scale +Inf": tensor.Full(inf),
		"does not suit": tensor.Full(1, 3), "not suit": tensor.Full(1, 2, 2), "suit": tensor.Full(1, 0),
	} {
		for _, line := range []string{
			"QuantizeLinear x bad", "DequantizeLinear q bad", "DequantizeLinear m bad", "DequantizeLinear wide bad",
			"QLinearMatMul q bad ten m two ten two ten", "QLinearMatMul q two ten m bad ten two ten", "QLinearMatMul q two ten m two ten bad ten",
			"QGemm q two ten m bad ten bias", "QLinearAdd q two ten q bad ten two ten", "QLinearSigmoid q two ten bad ten",
		} {
			d := quantised(-1, 2).floats("bad", scale.Data(), scale.Shape()...).typed("m", wire.Uint8, []int{1, 2, 3, 4}, 2, 2).
				typed("wide", wire.Int32, []int{1, 2}, 1, 2).do("r = "+line).do("y = Cast r", "to", int(wire.Float32))
			if _, err := LoadBytes(d.Encode()); !wraps(err, nil, phrase) {
				t.Errorf("%s: want an error with %q, got %v", line, phrase, err)
			}
		}
	}
}

func TestOtherQuantisationsAreRefused(t *testing.T) {
	zero := func(typ wire.Type) *draft {
		return quantised(2, 2).typed("z", typ, nil).do("y = QuantizeLinear x two z")
	}
	for phrase, d := range map[string]*draft{
		"uint16": zero(4), "int16": zero(5), "float8e4m3fn": zero(17), "uint4": zero(21), "int4": zero(22),
		"with float8e5m2 levels":             quantised(2).do("y = QuantizeLinear x two", "output_dtype", 19),
		"block_size=2":                       quantised(2, 2).do("y = DequantizeLinear q scales", "block_size", 2),
		"a scale computed at run time":       quantised(1).do("y = DequantizeLinear q x"),
		"each channel of a computed value":   quantised(2, 2).do("y = QuantizeLinear x scales"),
		"AveragePool with channels_last=1":   quantised(1, 1, 2, 2).do("y = QLinearGlobalAveragePool q two ten two ten", "channels_last", 1),
		"operator com.microsoft.QLinearConv": quantised(1).do("y = QLinearConv q"),
	} {
		if strings.Contains(phrase, microsoft) {
			d.Nodes[1].Domain = microsoft
		}
		if _, err := LoadBytes(d.Encode()); !wraps(err, errors.ErrUnsupported, phrase) {
			t.Errorf("want a refusal with %q, got %v", phrase, err)
		}
	}
}

// A weight takes a byte an element while it loads, and sixteen only if the file computes with its integers.
func TestWeightsStayBytes(t *testing.T) {
	const side = 512
	file := func() *draft { return quantised(-1, side).typed("m", wire.Int8, make([]int, side*side), side, side) }
	options := Options{Limits: infer.Limits{Weights: 4 * side * side}}
	m := must(options.LoadBytes(file().do("y = QGemm q two ten m half minus").Encode()))(t)
	if size := len(exported(t, m)); size > side*side*11/10 {
		t.Errorf("%d weights are exported in %d bytes", side*side, size)
	}
	if _, err := options.LoadBytes(file().do("y = Abs m").Encode()); !wraps(err, infer.ErrTooLarge, "weights take") {
		t.Errorf("integers beyond the limit gave %v", err)
	}
}

func TestBiasIsExportedAsItIs(t *testing.T) {
	for bias, whole := range map[float32]bool{-7: true, 0.3: false, 1e12: false} {
		m := quantised(-1, 1).typed("m", wire.Int8, []int{4, 2}, 1, 2).floats("b", []float32{bias, 0}, 2).
			do("a = DequantizeLinear q two ten").do("w = DequantizeLinear m half").do("y = Gemm a w b").load(t)
		file := must(wire.Decode(exported(t, m), wire.MaxFields))(t)
		if slices.ContainsFunc(file.Initializers, func(c wire.Tensor) bool { return c.Type == wire.Int32 }) != whole {
			t.Errorf("a bias of %g steps is int32: %v", bias, !whole)
		}
		agree(t, run(t, must(LoadBytes(exported(t, m)))(t), counting(2, 1)), values(2, 2)(bias, 0, bias+4, 2))
	}
}
