package domain

import (
	"fmt"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/tensor"
)

// kernelJDA is JDA as Long et al. state it, with n×n matrices in float64. It returns the
// cosines between the projected rows of x, whose first rows are the source.
func kernelJDA(x *tensor.Tensor, labels []int, classes int, c Config) *tensor.Tensor {
	n, ns := x.Dim(0), len(labels)
	product := func(factors ...mat.Matrix) *mat.Dense {
		var p mat.Dense
		p.Product(factors...)
		return &p
	}
	rows := mat.NewDense(n, x.Dim(1), widened(x))
	kernel, centring := product(rows, rows.T()), mat.NewDense(n, n, slices.Repeat([]float64{-1 / float64(n)}, n*n))
	for i := range n {
		centring.Set(i, i, 1-1/float64(n))
	}
	all := slices.Concat(labels, slices.Repeat([]int{-1}, n-ns))
	var cosines *mat.Dense
	for round := range c.Rounds {
		m := mat.NewDense(n, n, nil)
		match := func(weight float64, member func(i int) bool) {
			e := make([]float64, n)
			for i := range e {
				if member(i) {
					e[i] = 1
				}
			}
			floats.Scale(1/floats.Sum(e[:ns]), e[:ns])
			floats.Scale(-1/max(floats.Sum(e[ns:]), 1), e[ns:])
			m.RankOne(m, weight, mat.NewVecDense(n, e), mat.NewVecDense(n, e))
		}
		match(float64(classes), func(int) bool { return true })
		for class := range classes * min(round, 1) {
			match(1, func(i int) bool { return all[i] == class })
		}
		m.Scale(1/mat.Norm(m, 2), m)
		s := product(kernel, m, kernel)
		for i := range n {
			s.Set(i, i, s.At(i, i)+c.Lambda)
		}

		var cholesky mat.Cholesky
		var inverse mat.TriDense
		var e mat.EigenSym
		cholesky.Factorize(mat.NewSymDense(n, s.RawMatrix().Data))
		must.Get(0, inverse.InverseTri(cholesky.RawU()))
		e.Factorize(mat.NewSymDense(n, product(inverse.T(), kernel, centring, kernel, &inverse).RawMatrix().Data), true)
		unitRows := func(a *mat.Dense) *mat.Dense {
			for i := range a.RawMatrix().Rows {
				floats.Scale(1/floats.Norm(a.RawRowView(i), 2), a.RawRowView(i))
			}
			return a
		}
		a := unitRows(product(e.RawQ().T(), inverse.T())).Slice(n-c.Dimensions, n, 0, n)
		z := unitRows(product(kernel, a.T()))
		cosines = product(z, z.T())
		for i := ns; i < n; i++ {
			all[i] = labels[floats.MaxIdx(cosines.RawRowView(i)[:ns])]
		}
	}
	out := tensor.New(n, n)
	for i, v := range cosines.RawMatrix().Data {
		out.Data()[i] = float32(v)
	}
	return out
}

func TestJDAMatchesItsKernelForm(t *testing.T) {
	for _, c := range []struct{ rows, width, rounds int }{{24, 30, 1}, {24, 30, 4}, {18, 90, 4}} {
		source, target := pair(c.rows, c.width, false)
		source.Vectors.Select(1, 3).CopyFrom(tensor.New()) // X is short of full rank
		target.Vectors.Select(1, 3).CopyFrom(tensor.New())
		config := Config{Dimensions: 5, Lambda: 0.3, Rounds: c.rounds}
		models := must.Get(FitEach(t.Context(), source, target, each(config, SourceOnly, JDA)...))
		stacked := func(m *Model) *tensor.Tensor {
			return tensor.Concat(0, must.Get(apply(t.Context(), m.Source, source.Vectors)), must.Get(apply(t.Context(), m.Target, target.Vectors)))
		}
		z := stacked(models[1])
		wantClose(t, fmt.Sprintf("%+v: the cosines", c), z.MatMul(transposed(z)), kernelJDA(stacked(models[0]), source.Labels, 3, config), 2e-4)
	}
}

func TestJDABuildsNoMatrixOfAllPairs(t *testing.T) {
	if testing.Short() {
		t.Skip("fits many rows")
	}
	source, target := pair(4000, 8, true)
	var m *Model
	bytes := allocated(func() { m = must.Get(Fit(t.Context(), source, target, Config{Method: JDA, Rounds: 3})) })
	if oneDomain := 4 * 4000 * 4000; bytes > oneDomain/2 {
		t.Errorf("JDA allocated %d bytes, and one domain's pairs take %d", bytes, oneDomain)
	}
	if got := accuracy(must.Get(m.Predict(t.Context(), target.Vectors)), target.Labels); got < 80 {
		t.Errorf("the accuracy is %v", got)
	}
}
