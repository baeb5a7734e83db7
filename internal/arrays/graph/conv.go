package graph

import (
	"cmp"
	"fmt"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
)

func init() {
	register(2, 3, "x, weight (out, in/groups, kh, kw), [bias]", "cross-correlation, padded with zeros", Conv{})
}

// Conv is 2-d convolution. It takes x (N, in, H, W), a weight
// (out, in/Groups, KH, KW) and perhaps a bias (out).
type Conv struct {
	perSample
	Window
	Groups    int `json:"groups"`
	Epilogue  `json:"-"`
	Staging   `json:"-"`
	precision kernel.Precision
}

// Name implements Op.
func (Conv) Name() string { return "conv" }

// In implements Multiplier.
func (op Conv) In(p kernel.Precision) Op {
	op.precision = p
	return op
}

// Geometry describes op to the kernels, for shapes that Shape has accepted.
func (op Conv) Geometry(x, weight []int) kernel.ConvShape {
	return kernel.ConvShape{Window: op.over(x, weight[2], weight[3]), In: x[1], Out: weight[0], Groups: op.Groups, Precision: op.precision, Before: op.before}
}

// Shape implements Op.
func (op Conv) Shape(in []Shape) (Shape, error) { return op.shape(op.plain, in) }

func (op Conv) plain(in []Shape) (Shape, error) {
	x, w, groups := in[0], in[1], op.Groups
	if len(x) != 4 || len(w) != 4 || groups < 1 || groups > MaxLen || x[1].Differs(w[1].Mul(Fixed(groups))) || w[0].Known() && w[0].Int()%groups != 0 {
		return nil, fmt.Errorf("input %v does not fit weight %v with groups = %d: want (batch, in, height, width) and (out, in/groups, kh, kw)",
			x, w, groups)
	}
	oh, ow, err := op.positions(x, [2]Size(w[2:]), false)
	return Shape{x[0], w[0], oh, ow}, cmp.Or(err, checkBias(in))
}

// Cost implements coster.
func (op Conv) Cost(in []Type, _ Type) kernel.Cost {
	return op.Geometry(in[0].Shape, in[1].Shape).Cost(in[0].Shape[0])
}

// Layouts implements Op.
func (op Conv) Layouts(_ []Type, want []Layout) Layout { return op.layouts(want) }

// Forward implements Op.
func (op Conv) Forward(r *parallel.Runner, in []Operand, out Operand) {
	x, w := in[0], in[1]
	kernel.Conv(r, op.Geometry(x.Shape, w.Shape), x.Shape[0], x.Data, w.Data, out.Data, op.forKernel(in))
}

// Backward implements Differentiable.
func (op Conv) Backward(g *Grad) {
	x, w := g.In[0], g.In[1]
	s := op.Geometry(x.Shape, w.Shape)
	op.backward(g)
	if g.Needs(0) && g.Needs(1) && s.JoinsGrads(x.Shape[0]) {
		op.bothGrads(g, kernel.ConvGrad{DY: g.DOut.Data})
		return
	}
	if g.Needs(1) {
		dw, add := g.Accumulate(1)
		kernel.ConvFilterGrad(g.R, s, x.Shape[0], x.Data, g.DOut.Data, dw.Data, add)
	}
	if g.Needs(0) {
		dx, add := g.Accumulate(0)
		kernel.ConvInputGrad(g.R, s, x.Shape[0], g.DOut.Data, w.Data, dx.Data, add)
	}
}

// bothGrads completes grad and runs it.
func (op Conv) bothGrads(g *Grad, grad kernel.ConvGrad) {
	x, w := g.In[0], g.In[1]
	dw, addW := g.Accumulate(1)
	dx, addX := g.Accumulate(0)
	grad.X, grad.W, grad.DX, grad.DW, grad.AddX, grad.AddW = x.Data, w.Data, dx.Data, dw.Data, addX, addW
	grad.Run(g.R, op.Geometry(x.Shape, w.Shape), x.Shape[0])
}

// ConvMoments is a Conv with no bias that also stores the mean and biased
// variance of each channel of its result, for the Normalize that follows.
type ConvMoments struct {
	Conv
	Mean, Var []float32
}

// In implements Multiplier.
func (op ConvMoments) In(p kernel.Precision) Op {
	op.precision = p
	return op
}

// Forward implements Op.
func (op ConvMoments) Forward(r *parallel.Runner, in []Operand, out Operand) {
	x, w := in[0], in[1]
	kernel.ConvMoments(r, op.Geometry(x.Shape, w.Shape), x.Shape[0], x.Data, w.Data, out.Data, op.Mean, op.Var)
}
