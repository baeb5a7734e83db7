package graph

import (
	"cmp"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

func init() {
	register(1, 1, "x (N, C, H, W)", "(x − mean) / √(variance + eps), within each channel of each image", InstanceNorm{})
}

// InstanceNorm standardises each channel of each image over its pixels. That is
// batch normalisation with an image for a batch, so it runs on the same kernels.
type InstanceNorm struct {
	channelsLast
	perSample
	Eps float32 `json:"eps"`
}

// Name implements Op.
func (InstanceNorm) Name() string { return "instance_norm" }

// Shape implements Op.
func (op InstanceNorm) Shape(in []Shape) (Shape, error) {
	return in[0], cmp.Or(checkImages(in[0]), checkEps(op.Eps))
}

// Forward implements Op.
func (op InstanceNorm) Forward(r *parallel.Runner, in []Operand, out Operand) {
	op.eachImage(r, in[0], func(norm kernel.Norm, lo, hi int) {
		kernel.Normalize(r, norm, in[0].Data[lo:hi], nil, out.Data[lo:hi])
	})
}

// Backward implements Differentiable.
func (op InstanceNorm) Backward(g *Grad) {
	x, dy, c := g.In[0], g.DOut.Data, g.Out.Shape[1]
	dgamma, dbeta := g.Temp(c), g.Temp(c)
	op.eachImage(g.R, x, func(norm kernel.Norm, lo, hi int) {
		kernel.NormalizeGrad(g.R, norm, true, x.Data[lo:hi], nil, dy[lo:hi], dy[lo:hi], dgamma, dbeta)
	})
	g.Hand(0)
}

func (InstanceNorm) inPlace() {}

// eachImage measures each image of x, and calls f with its place while it is still in cache.
func (op InstanceNorm) eachImage(r *parallel.Runner, x Operand, f func(norm kernel.Norm, lo, hi int)) {
	defer r.Release(r.Mark())
	c, size := x.Shape[1], len(x.Data)/x.Shape[0]
	norm, variance := kernel.Norm{Mean: r.Floats(c), InvStd: r.Floats(c), Gamma: r.Floats(c), Beta: r.Floats(c)}, r.Floats(c)
	simd.Fill(norm.Gamma, 1)
	clear(norm.Beta)
	for at := 0; at < len(x.Data); at += size {
		kernel.Moments(r, x.Data[at:at+size], norm.Mean, variance)
		simd.Affine(variance, variance, 1, op.Eps)
		invertRoots(norm.InvStd, variance, variance)
		f(norm, at, at+size)
	}
}
