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
	GroupNorm{InstanceNorm: op, Size: 1}.Forward(r, in, out)
}

// Backward implements Differentiable.
func (op InstanceNorm) Backward(g *Grad) {
	x, dy, c := g.In[0], g.DOut.Data, g.Out.Shape[1]
	dgamma, dbeta := g.Temp(c), g.Temp(c)
	GroupNorm{InstanceNorm: op, Size: 1}.eachImage(g.R, g.In, func(norm kernel.Norm, lo, hi int) {
		kernel.NormGrad{Norm: norm, Batch: true, X: x.Data[lo:hi], DY: dy[lo:hi], DX: dy[lo:hi], DGamma: dgamma, DBeta: dbeta}.Run(g.R)
	})
	g.Hand(0)
}

func (InstanceNorm) inPlace() {}

// GroupNorm is InstanceNorm over runs of Size channels, then any weight and bias (C) that it is
// given, and a clamp. Files do not hold it. Its gradient needs the weight and bias, and no clamp.
type GroupNorm struct {
	InstanceNorm
	Size  int
	Clamp kernel.Clamp
}

// Name implements Op.
func (GroupNorm) Name() string { return "group_norm" }

// Forward implements Op.
func (op GroupNorm) Forward(r *parallel.Runner, in []Operand, out Operand) {
	op.eachImage(r, in, func(norm kernel.Norm, lo, hi int) {
		kernel.Normalize(r, norm, in[0].Data[lo:hi], nil, out.Data[lo:hi])
	})
}

// Backward implements Differentiable. It takes the gradient as if the statistics were constants,
// and adds what flows through them, which in each channel is linear in x.
func (op GroupNorm) Backward(g *Grad) {
	x, dy, c := g.In[0], g.DOut.Data, g.Out.Shape[1]
	dweight, dbias := g.writeOrTemp(1, c), g.writeOrTemp(2, c)
	clear(dweight)
	clear(dbias)
	dgamma, dbeta, share := g.Temp(c), g.Temp(c), -float32(x.Shape[0]*(c/op.Size))/float32(len(x.Data))
	op.eachImage(g.R, g.In, func(norm kernel.Norm, lo, hi int) {
		kernel.NormGrad{Norm: norm, X: x.Data[lo:hi], DY: dy[lo:hi], DX: dy[lo:hi], DGamma: dgamma, DBeta: dbeta}.Run(g.R)
		simd.Add(dweight, dweight, dgamma)
		simd.Add(dbias, dbias, dbeta)
		for first := 0; first < c; first += op.Size {
			for _, sums := range [][]float32{dgamma[first:][:op.Size], dbeta[first:][:op.Size]} {
				simd.Fill(sums, share*norm.InvStd[first]*simd.Dot(sums, norm.Gamma[first:][:op.Size]))
			}
		}
		norm.Gamma, norm.Beta = dgamma, dbeta
		kernel.Normalize(g.R, norm, x.Data[lo:hi], dy[lo:hi], dy[lo:hi])
	})
	g.Hand(0)
}

// eachImage measures each image, and calls f with its place while it is still in cache.
func (op GroupNorm) eachImage(r *parallel.Runner, in []Operand, f func(norm kernel.Norm, lo, hi int)) {
	defer r.Release(r.Mark())
	x := in[0]
	c, size := x.Shape[1], len(x.Data)/x.Shape[0]
	norm, variance := kernel.Norm{Mean: r.Floats(c), InvStd: r.Floats(c), Gamma: r.Floats(c), Beta: r.Floats(c), Clamp: op.Clamp}, r.Floats(c)
	simd.Fill(norm.Gamma, 1)
	if clear(norm.Beta); len(in) == 3 {
		norm.Gamma, norm.Beta = in[1].Data, in[2].Data
	}
	for at := 0; at < len(x.Data); at += size {
		kernel.Moments(r, x.Data[at:at+size], norm.Mean, variance)
		for first := 0; op.Size > 1 && first < c; first += op.Size {
			joinMoments(norm.Mean[first:][:op.Size], variance[first:][:op.Size])
		}
		simd.Affine(variance, variance, 1, op.Eps)
		invertRoots(norm.InvStd, variance, variance)
		f(norm, at, at+size)
	}
}

// joinMoments gives each of some channels the mean and the variance of them all.
func joinMoments(means, variances []float32) {
	n := float32(len(means))
	mean := simd.Sum(means) / n
	simd.Affine(means, means, 1, -mean)
	simd.Fill(variances, (simd.Sum(variances)+simd.Dot(means, means))/n)
	simd.Fill(means, mean)
}
