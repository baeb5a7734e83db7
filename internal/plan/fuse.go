package plan

import (
	"math"
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/kernel"
)

// fuse turns v into a filter, or merges it with the operation before it.
func (rw *rewriter) fuse(v *value) {
	for _, x := range v.in {
		// Merging may rescale each channel, at the pace of scalar code.
		if f := unfinished(x); f != nil && !rw.afford(kernel.Cost{Work: kernel.CallWork / 8 * float64(f.shape.Out)}) {
			return
		}
	}
	switch op := v.op.(type) {
	case graph.Conv, graph.Linear, graph.MatMul:
		rw.lower(v)
	case graph.BatchNorm:
		if f := unfinished(v.in[0]); f != nil && f.axis == 1 && allConstant(v.in[1:]) {
			gamma, beta, mean, variance := v.in[1].data, v.in[2].data, v.in[3].data, v.in[4].data
			v.rescale(v.in[0], func(c int) (scale, shift float64) {
				scale = float64(gamma[c]) / math.Sqrt(float64(variance[c])+float64(op.Eps))
				return scale, float64(beta[c]) - scale*float64(mean[c])
			})
		}
	case graph.Affine:
		if unfinished(v.in[0]) != nil {
			v.rescale(v.in[0], func(int) (scale, shift float64) { return float64(op.Scale), float64(op.Shift) })
		}
	case graph.Pool:
		v.poolFirst(op)
	case graph.Binary:
		a, b := v.in[0], v.in[1]
		if !v.fuseBinary(op, a, b) && (op == graph.Add || op == graph.Mul) {
			v.fuseBinary(op, b, a)
		}
	default:
		v.fuseClamp()
	}
}

// lower turns a convolution or product with constant weights into a filter.
func (rw *rewriter) lower(v *value) {
	x, w := v.in[0], v.in[1]
	conv, isConv := v.op.(graph.Conv)
	_, isProduct := v.op.(graph.MatMul)
	if !allConstant(v.in[1:]) || isConv && !x.regular() || isProduct && len(w.Shape) != 2 {
		return
	}
	var f *filter
	if isConv {
		x = absorbPad(&conv, x)
		f = newConvolution(conv.Geometry(x.Shape, w.Shape), w.data)
	} else {
		f = newProduct(x.Shape[len(x.Shape)-1], v.Shape, w.data, isProduct)
		if image := flattened(x); image != nil {
			x, f.channels = image, image.Shape[1]
		}
	}
	if !rw.afford(f.shape.PackCost()) {
		return
	}
	if len(v.in) == 3 {
		f.bias = v.in[2].data
	}
	v.op, v.in = f, []*value{x}
}

// absorbPad moves zeros that x puts around an image into conv, and returns that image.
func absorbPad(conv *graph.Conv, x *value) *value {
	pad, ok := x.op.(graph.Pad)
	if !ok || pad.Value != 0 || max(pad.Before[0], pad.Before[1], pad.After[0], pad.After[1]) > 0 {
		return x
	}
	for i, n := range slices.Concat(pad.Before[2:], pad.After[2:]) {
		conv.Pad[i] += n
	}
	return x.in[0]
}

// flattened returns the channels-last value of which x is a row for each image, if any.
func flattened(x *value) *value {
	if _, ok := x.op.(graph.Reshape); !ok || len(x.Shape) != 2 {
		return nil
	}
	if image := x.in[0]; image.Layout == graph.ChannelsLast && image.regular() && x.regular() && image.Shape[0] == x.Shape[0] {
		return image
	}
	return nil
}

// unfinished returns x's filter if its only reader may still change its weights
// or give it an addend.
func unfinished(x *value) *filter {
	if f, ok := x.op.(*filter); ok && x.uses == 1 && len(x.in) == 1 && !f.clamp.On {
		return f
	}
	return nil
}

// rescale makes v the unfinished filter x, with each channel scaled and shifted.
func (v *value) rescale(x *value, affine func(channel int) (scale, shift float64)) bool {
	ok := x.op.(*filter).rescale(affine)
	if ok {
		v.op, v.in = x.op, x.in
	}
	return ok
}

// poolFirst moves v, if it averages whole windows, ahead of a pointwise filter, which
// then has fewer pixels to work on.
func (v *value) poolFirst(pool graph.Pool) {
	x := v.in[0]
	f := unfinished(x)
	if f == nil || f.product || !f.shape.Pointwise() || pool.Max || pool.Ceil || pool.Pad != [4]int{} {
		return
	}
	h, w := v.Shape[2], v.Shape[3]
	if 2*h*w > f.shape.H*f.shape.W {
		return
	}
	f.shape.H, f.shape.W = h, w
	x.Type, x.other = graph.NewType([]int{x.Shape[0], f.shape.In, h, w}, graph.ChannelsLast), []int{x.other[0], f.shape.In, h, w}
	x.op, v.op = pool, f
}

// fuseBinary tries to merge v, which is op(x, y), with x.
func (v *value) fuseBinary(op graph.Binary, x, y *value) bool {
	if op == graph.Mul && len(y.in) == 1 && y.in[0] == x {
		// Exporters spell these activations out.
		if gate, ok := y.op.(graph.HardSigmoid); ok && gate.Slope == 1.0/6 && gate.Shift == 0.5 {
			v.op, v.in = graph.HardSwish, y.in
			return true
		}
		if gate, ok := y.op.(graph.Unary); ok && gate == graph.Sigmoid {
			v.op, v.in = graph.SiLU, y.in
			return true
		}
	}
	f := unfinished(x)
	if f == nil || !v.like(x) {
		return false
	}
	if y.data == nil {
		if op != graph.Add || !y.like(x) {
			return false
		}
		v.op, v.in = f, []*value{x.in[0], y}
		return true
	}
	axis := f.axis - (len(x.Shape) - len(y.Shape))
	if len(y.data) > 1 && (axis < 0 || y.Shape[axis] != len(y.data)) {
		return false // not one number a channel
	}
	return v.rescale(x, func(channel int) (scale, shift float64) {
		c := float64(y.data[channel%len(y.data)])
		switch op {
		case graph.Add:
			return 1, c
		case graph.Sub:
			return 1, -c
		case graph.Mul:
			return c, 0
		case graph.Div:
			return 1 / c, 0
		}
		return math.NaN(), 0 // not affine
	})
}

// fuseClamp merges v, if it is a clamp, with a filter or batch norm.
func (v *value) fuseClamp() {
	clamp := graph.ClampOf(v.op)
	if !clamp.On || v.in[0].uses > 1 {
		return
	}
	x := v.in[0]
	switch op := x.op.(type) {
	case *filter:
		if !op.clamp.On {
			op.clamp = clamp
			v.op, v.in = op, x.in
		}
	case graph.BatchNorm:
		v.op, v.in = graph.Normalize{BatchNorm: op, Epilogue: graph.Epilogue{Clamp: clamp}}, x.in
	}
}

// activate merges v, if it is an activation, with a filter. It is a pass of its own,
// because x·σ(x) reads the filter twice until fuse has made it one operation.
func (v *value) activate() {
	a, isActivation := v.op.(kernel.Activation)
	x := v.in[0]
	if f, ok := x.op.(*filter); ok && isActivation && x.uses == 1 && f.then == nil {
		f.then = a
		v.op, v.in = f, x.in
	}
}
