package graph

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/simd"
)

func init() {
	register(1, 1, "x", "over those axes, or over all if there are none", Reduce{Kind: Sum}, Reduce{Kind: Mean}, Reduce{Kind: Max})
}

// The kinds of Reduce.
const (
	Sum  = strided.Sum
	Mean = strided.Mean
	Max  = strided.Max
)

// Reduce folds a value along Axes, or along all axes if there are none.
type Reduce struct {
	perSample
	Kind     strided.Reduction `json:"-"` // told by the name
	Axes     []int             `json:"axes,omitempty"`
	KeepDims bool              `json:"keep_dims,omitempty"` // leave those axes in place, with size 1
}

// Name implements Op.
func (op Reduce) Name() string { return [...]string{Sum: "sum", Mean: "mean", Max: "max"}[op.Kind] }

// Shape implements Op.
func (op Reduce) Shape(in []Shape) (shape Shape, _ error) {
	var named [MaxRank]bool
	for _, a := range op.Axes {
		a, err := in[0].axis(a)
		if err != nil {
			return nil, err
		} else if named[a] {
			return nil, fmt.Errorf("axes %v name axis %d of shape %v twice", op.Axes, a, in[0])
		}
		named[a] = true
	}
	for i, size := range in[0] {
		if !named[i] && len(op.Axes) > 0 {
			shape = append(shape, size)
		} else if op.KeepDims {
			shape = append(shape, one)
		}
	}
	return shape, nil
}

// Cost implements coster.
func (Reduce) Cost(in []Type, out Type) kernel.Cost {
	size := float64(out.Len())
	return kernel.Cost{Work: kernel.CallWork * size, Shared: float64(in[0].Len()) / 16, Private: size}
}

// Layouts implements Op.
func (Reduce) Layouts(in []Type, want []Layout) Layout { return keepLayout(in, want) }

// spread returns the strides of out along the axes of an input of the given
// rank: 0 along those that are folded.
func (op Reduce) spread(out Operand, rank int) (strides [MaxRank]int) {
	at := 0
	for i := range rank {
		if len(op.Axes) > 0 && !slices.Contains(op.Axes, i) && !slices.Contains(op.Axes, i-rank) {
			strides[i] = out.Strides[at]
			at++
		} else if op.KeepDims {
			at++
		}
	}
	return strides
}

// Forward implements Op.
func (op Reduce) Forward(r *parallel.Runner, in []Operand, out Operand) {
	strides := op.spread(out, len(in[0].Shape))
	strided.ReduceStrides(r, op.Kind, out.Data, strides[:], in[0].Array)
}

// Backward implements Differentiable. Equal maxima share the gradient evenly.
func (op Reduce) Backward(g *Grad) {
	x, dx, dy := g.In[0], g.Write(0), g.DOut.Data
	strides := op.spread(g.Out, len(x.Shape))
	wide := func(data []float32) strided.Array {
		return strided.Array{Data: data, Shape: x.Shape, Strides: strides[:len(x.Shape)]}
	}
	switch op.Kind {
	case Mean:
		simd.Affine(dy, dy, 1/float32(len(x.Data)/len(dy)), 0)
		fallthrough
	case Sum:
		strided.Copy(g.R, dx.Array, wide(dy))
	case Max:
		ties := g.Temp(len(dy))
		strided.Apply(g.R, reaches, dx.Array, x.Array, wide(g.Out.Data))
		strided.ReduceStrides(g.R, Sum, ties, strides[:], dx.Array)
		simd.Div(dy, dy, ties)
		strided.Apply(g.R, simd.Mul, dx.Array, dx.Array, wide(dy))
	}
}

// reaches is 1 where x equals its upper bound most, and 0 elsewhere.
func reaches(dst, x, most []float32) {
	simd.Sub(dst, x, most)
	sign(dst, dst)
	simd.Affine(dst, dst, 1, 1)
}
