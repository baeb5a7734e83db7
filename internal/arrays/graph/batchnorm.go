package graph

import (
	"fmt"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

func init() {
	register(5, 5, "x (N, C) or (N, C, H, W), weight, bias, mean, variance", "(x − mean) / √(variance + eps) · weight + bias", BatchNorm{})
}

// BatchNorm is batch normalisation by stored statistics. It takes x, which is
// (N, C) or (N, C, H, W), and then a weight, bias, mean and variance, each (C).
type BatchNorm struct {
	channelsLast
	perSample
	Eps float32 `json:"eps"`
}

// Name implements Op.
func (BatchNorm) Name() string { return "batch_norm" }

// Shape implements Op.
func (op BatchNorm) Shape(in []Shape) (Shape, error) {
	x := in[0]
	if err := checkChannels(x); err != nil {
		return nil, err
	}
	for _, t := range in[1:] {
		if t.Differs(x[1:2]) {
			return nil, fmt.Errorf("input %v does not fit per-channel values of shape %v", x, t)
		}
	}
	return x, checkEps(op.Eps)
}

// Forward implements Op.
func (op BatchNorm) Forward(r *parallel.Runner, in []Operand, out Operand) {
	Normalize{BatchNorm: op}.Forward(r, in, out)
}

// Backward implements Differentiable. The mean and variance are constants.
func (op BatchNorm) Backward(g *Grad) { Normalize{BatchNorm: op}.Backward(g) }

// Normalize is BatchNorm and an Epilogue in one pass. Its result may overwrite
// x, and so may x's gradient. Without an addend, Backward does not read the result.
type Normalize struct {
	BatchNorm
	Epilogue
	// Batch says that the mean and variance are x's own, so that x's gradient
	// flows through them too.
	Batch bool
	Whole kernel.Whole // if they are those of a batch that x is a part of
	Sums  []float32    // the first pass of the gradient, if a JointConv has made it
}

// Shape implements Op.
func (op Normalize) Shape(in []Shape) (Shape, error) { return op.shape(op.BatchNorm.Shape, in) }

// Layouts implements Op.
func (op Normalize) Layouts(_ []Type, want []Layout) Layout { return op.layouts(want) }

// norm describes op to the kernels, using invStd for memory.
func (op Normalize) norm(in []Operand, invStd, tmp []float32) kernel.Norm {
	simd.Affine(tmp, in[4].Data, 1, op.Eps)
	invertRoots(invStd, tmp, tmp)
	return kernel.Norm{Mean: in[3].Data, InvStd: invStd, Gamma: in[1].Data, Beta: in[2].Data, Clamp: op.Clamp, Whole: op.Whole}
}

// Forward implements Op.
func (op Normalize) Forward(r *parallel.Runner, in []Operand, out Operand) {
	defer r.Release(r.Mark())
	c := in[0].Shape[1]
	kernel.Normalize(r, op.norm(in, r.Floats(c), r.Floats(c)), in[0].Data, op.addend(in), out.Data)
}

// Backward implements Differentiable.
func (op Normalize) Backward(g *Grad) {
	defer g.R.Release(g.R.Mark())
	var dx []float32
	if g.Needs(0) {
		dx = g.Write(0).Data
	}
	op.grad(g, 0, dx).Run(g.R)
}

// grad describes the gradient to the kernels, in g.R's scratch. op's inputs are g's from first on.
func (op Normalize) grad(g *Grad, first int, dx []float32) kernel.NormGrad {
	in := g.In[first:]
	c := in[0].Shape[1]
	grad := kernel.NormGrad{
		Norm: op.norm(in, g.R.Floats(c), g.R.Floats(c)), Batch: op.Batch, Sums: op.Sums,
		X: in[0].Data, DY: g.DOut.Data, DX: dx, DGamma: g.writeOrTemp(first+1, c), DBeta: g.writeOrTemp(first+2, c),
	}
	if op.Add {
		grad.Y = g.Out.Data
		g.Hand(len(g.In) - 1)
	}
	return grad
}

// A Staging is a Normalize that an operation on images does to its first input on the way,
// forward and backward. It serves the tape. The zero value does nothing.
type Staging struct{ before *kernel.Prologue }

// A Stager is an Op with a Staging.
type Stager interface{ Staged() bool }

// Staged implements Stager.
func (s Staging) Staged() bool { return s.before != nil }

// Staging returns op, which has no addend, on those inputs. It keeps scale, a float for each channel.
func (op Normalize) Staging(r *parallel.Runner, in []Operand, scale []float32) Staging {
	defer r.Release(r.Mark())
	norm := op.norm(in, scale, r.Floats(len(scale)))
	simd.Mul(scale, norm.InvStd, norm.Gamma)
	return Staging{&kernel.Prologue{Mean: norm.Mean, Scale: scale, Shift: norm.Beta, Clamp: norm.Clamp}}
}

// invertRoots sets dst = 1/√x. tmp may be x.
func invertRoots(dst, x, tmp []float32) {
	simd.Sqrt(tmp, x)
	simd.Fill(dst, 1)
	simd.Div(dst, dst, tmp)
}

func checkChannels(x Shape) error {
	if len(x) == 2 || len(x) == 4 {
		return nil
	}
	return fmt.Errorf("input %v is neither (batch, channels) nor (batch, channels, height, width)", x)
}

func checkEps(eps float32) error {
	if eps >= 0 && eps < inf {
		return nil
	}
	return fmt.Errorf("eps %g is out of range", eps)
}
