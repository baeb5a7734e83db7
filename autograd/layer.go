package autograd

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/kernel"
)

// A Clamp is the activation HardTanh(Min, Max). The zero Clamp does nothing.
type Clamp struct{ Min, Max float32 }

// ReLU returns the Clamp to [0, ∞).
func ReLU() Clamp { return Clamp{0, float32(math.Inf(1))} }

// An Epilogue is work that follows a layer: first Add, then Clamp. It gives the
// same result as those operations, but is done while the layer stores its output,
// which saves their passes over memory. The zero Epilogue does nothing.
type Epilogue struct {
	Add   Value // a residual connection, or the zero Value
	Clamp Clamp
}

// apply runs the operation that fuse makes, with as much of e in it as can be, and
// then the rest. A trace gets plain instead, since the planner does its own fusing.
func (e Epilogue) apply(plain graph.Op, fuse func(graph.Epilogue) graph.Op, in ...Value) Value {
	if last := len(in) - 1; in[last].tape == nil {
		in = in[:last] // no bias
	}
	in[0].meta()
	tracing := in[0].tape.tracer != nil
	if !tracing && e.fits(plain, in) {
		fused := graph.Epilogue{Add: e.Add.tape != nil, Clamp: kernel.Clamp{On: e.Clamp != Clamp{}, Lo: e.Clamp.Min, Hi: e.Clamp.Max}}
		if fused.Add {
			in = append(in, e.Add)
		}
		return apply(fuse(fused), in...)
	}
	op := plain
	if !tracing {
		op = fuse(graph.Epilogue{})
	}
	y := apply(op, in...)
	if e.Add.tape != nil {
		y = y.Add(e.Add)
	}
	if e.Clamp != (Clamp{}) {
		y = y.HardTanh(e.Clamp.Min, e.Clamp.Max)
	}
	return y
}

// fits reports whether the kernels can do e after op: they do not broadcast.
func (e Epilogue) fits(op graph.Op, in []Value) bool {
	if valid := e.Clamp.Min <= e.Clamp.Max; !valid || e.Add.tape == nil {
		return valid
	}
	t := in[0].tape
	t.types = t.types[:0]
	for _, v := range in {
		t.types = append(t.types, v.meta().value.Type())
	}
	shape, err := op.Shape(t.types)
	return err == nil && slices.Equal(shape, e.Add.shape())
}

// Linear returns x·weightᵀ + bias, for x (..., in), weight (out, in) and bias
// (out), which may be the zero Value.
func Linear(x, weight, bias Value, then Epilogue) Value {
	return then.apply(graph.Linear{}, func(e graph.Epilogue) graph.Op { return graph.FusedLinear{Epilogue: e} }, x, weight, bias)
}

// A Window says how a kernel slides over an image. Pairs are (down, across).
type Window struct {
	Stride   [2]int // zero means 1 in a convolution, and the kernel's size in pooling
	Dilation [2]int // zero means 1
	Padding  [4]int // top, left, bottom, right
}

func (w Window) withDefaults(stride [2]int) graph.Window {
	return graph.Window{
		Stride:   [2]int{cmp.Or(w.Stride[0], stride[0]), cmp.Or(w.Stride[1], stride[1])},
		Dilation: [2]int{cmp.Or(w.Dilation[0], 1), cmp.Or(w.Dilation[1], 1)},
		Pad:      w.Padding,
	}
}

func (w Window) conv(groups int) graph.Conv {
	return graph.Conv{Window: w.withDefaults([2]int{1, 1}), Groups: groups}
}

// Conv2d convolves x (batch, in, height, width) with weight (out, in/groups, kh, kw)
// and adds bias (out), which may be the zero Value.
func Conv2d(x, weight, bias Value, w Window, groups int, then Epilogue) Value {
	op := w.conv(groups)
	return then.apply(op, func(e graph.Epilogue) graph.Op { return graph.FusedConv{Conv: op, Epilogue: e} }, x, weight, bias)
}

// A Pool describes the windows of MaxPool2d and AvgPool2d.
type Pool struct {
	Kernel [2]int
	Window
	CeilMode       bool // keep a last window that overhangs the image
	ExcludePadding bool // average over the image alone, instead of counting padding as zeros
}

// MaxPool2d takes the largest element of each window.
func MaxPool2d(x Value, p Pool) Value {
	return apply(graph.Pool{Max: true, Kernel: p.Kernel, Window: p.withDefaults(p.Kernel), Ceil: p.CeilMode}, x)
}

// AvgPool2d takes the mean of each window.
func AvgPool2d(x Value, p Pool) Value {
	return apply(graph.Pool{Kernel: p.Kernel, Window: p.withDefaults(p.Kernel), Ceil: p.CeilMode, CountPad: !p.ExcludePadding}, x)
}

// AdaptiveMaxPool2d is MaxPool2d with windows chosen to give height×width.
func AdaptiveMaxPool2d(x Value, height, width int) Value {
	if p, ok := evenPool(x, height, width); ok {
		return MaxPool2d(x, p)
	}
	return apply(graph.AdaptivePool{Max: true, Size: [2]int{height, width}}, x)
}

// AdaptiveAvgPool2d is AvgPool2d with windows chosen to give height×width.
func AdaptiveAvgPool2d(x Value, height, width int) Value {
	switch p, ok := evenPool(x, height, width); {
	case !ok:
		return apply(graph.AdaptivePool{Size: [2]int{height, width}}, x)
	case height == 1 && width == 1:
		return apply(graph.Reduce{Kind: graph.Mean, Axes: []int{2, 3}, KeepDims: true}, x)
	default:
		return AvgPool2d(x, p)
	}
}

// evenPool returns the plain pooling that takes x to height×width, if there is one.
func evenPool(x Value, height, width int) (Pool, bool) {
	s := x.shape()
	if len(s) != 4 || height < 1 || width < 1 || s[2]%height != 0 || s[3]%width != 0 {
		return Pool{}, false
	}
	return Pool{Kernel: [2]int{s[2] / height, s[3] / width}}, true
}

// Dropout zeroes each element with probability p, and scales the rest so as to
// keep the mean. It is for training, and draws from the tape's generator.
func Dropout(x Value, p float64) Value {
	if !(p >= 0 && p <= 1) {
		panic(fmt.Sprintf("autograd: dropout: probability %g is outside [0, 1]", p))
	}
	if p == 0 {
		return x
	}
	typ, t := x.node().value.Type(), x.tape
	t.tracer.refuse("it applies dropout outside training")
	mask, data := t.blank(typ)
	// Each half of a draw decides one element, without a branch to mispredict.
	factor, threshold := [2]float32{float32(1 / (1 - p)), 0}, uint64(p*(1<<32))
	var bits uint64
	for i := range data {
		if bits >>= 32; i%2 == 0 {
			bits = t.random.Uint64()
		}
		data[i] = factor[(bits&math.MaxUint32-threshold)>>63]
	}
	return x.Mul(mask)
}
