package graph

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

func init() {
	register(2, 3, "x, weight, [bias]", "x standardised over the weight's axes, which are its last, then scaled and shifted", LayerNorm{})
}

// LayerNorm takes x, a weight and perhaps a bias. The weight's shape is that of
// x's last axes, over which x is standardised before it is scaled and shifted.
type LayerNorm struct {
	rowMajor
	perSample
	Eps float32 `json:"eps"`
}

// Name implements Op.
func (LayerNorm) Name() string { return "layer_norm" }

// Shape implements Op.
func (op LayerNorm) Shape(in []Shape) (Shape, error) {
	x, w := in[0], in[1]
	if len(w) == 0 || len(w) > len(x) || x[len(x)-len(w):].Differs(w) {
		return nil, fmt.Errorf("input %v does not end in the weight's shape %v", x, w)
	}
	if len(in) == 3 && in[2].Differs(w) {
		return nil, fmt.Errorf("bias %v does not fit weight %v", in[2], w)
	}
	return unify(x, slices.Concat(x[:len(x)-len(w)], w)), checkEps(op.Eps)
}

// Cost implements coster.
func (LayerNorm) Cost(in []Type, out Type) kernel.Cost { return byRows(out, in[1].Len(), 1) }

// Forward implements Op.
func (op LayerNorm) Forward(r *parallel.Runner, in []Operand, out Operand) {
	j := standardising{eps: op.Eps, x: in[0].Data, y: out.Data, weight: in[1].Data}
	if len(in) == 3 {
		j.bias = in[2].Data
	}
	j.tasks = kernel.Cut(r, len(j.x), 4*len(j.weight), 4) // the kernel takes four rows side by side
	parallel.For(r, j.tasks.Count, j)
}

// Backward implements Differentiable.
func (op LayerNorm) Backward(g *Grad) {
	n := len(g.In[1].Data)
	j := standardising{eps: op.Eps, x: g.In[0].Data, weight: g.In[1].Data, g: g.DOut.Data}
	j.tasks = kernel.CutEvery(len(j.x), ints.CeilDiv(2048, n)*4*n)
	j.dweight, j.dbias = g.Temp(j.tasks.Count*n), g.Temp(j.tasks.Count*n)
	parallel.For(g.R, j.tasks.Count, j)
	for i, parts := range [][]float32{j.dweight, j.dbias} {
		if g.Needs(1 + i) {
			kernel.ColumnSums(g.R, parts, g.Write(1+i).Data, 1, 1)
		}
	}
	g.Hand(0)
}

// standardising normalises rows of x into y. If it has the gradient g, it
// instead turns that into x's, and gives each task's share of the weight's and the bias's.
type standardising struct {
	eps                float32
	x, y, weight, bias []float32
	g, dweight, dbias  []float32
	tasks              kernel.Runs
}

func (j *standardising) Do(task int, s *parallel.Scratch) {
	n := len(j.weight)
	lo, hi := j.tasks.At(task)
	zeros, size := s.Floats(n), float32(n)
	if clear(zeros); j.g == nil {
		bias := j.bias
		if bias == nil {
			bias = zeros
		}
		simd.Grid{Rows: (hi - lo) / n, Cols: n, Stride: n}.Standardize(j.y[lo:], j.x[lo:], j.weight, bias, j.eps)
		return
	}
	z, scales := s.Floats(hi-lo), s.Floats((hi-lo)/n)
	copy(z, j.x[lo:hi]) // in one run, which memory serves faster than a row at a time
	for i := range scales {
		scales[i] = simd.Standardize(z[i*n:][:n], z[i*n:][:n], j.eps)
	}
	dweight, dbias := j.dweight[task*n:][:n], j.dbias[task*n:][:n]
	clear(dweight)
	clear(dbias)
	simd.Grid{Rows: len(scales), Cols: n, Stride: n}.GradSums(j.g[lo:], z, nil, zeros, dbias, dweight, simd.Gating{})
	for i, invStd := range scales {
		g, z := j.g[lo+i*n:][:n], z[i*n:][:n]
		simd.Mul(g, g, j.weight)
		mean, slope := simd.Sum(g)/size, simd.Dot(g, z)/size
		simd.Axpy(-slope, z, g)
		simd.Affine(g, g, invStd, -mean*invStd)
	}
}
