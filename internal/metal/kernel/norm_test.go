package kernel_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd/simdtest"
)

func columnSums(x []float64, cols int, scale float64) []float64 {
	sums := make([]float64, cols)
	for i, v := range x {
		sums[i%cols] += scale * v
	}
	return sums
}

func moments(x []float64, cols int) (mean, variance []float64) {
	if len(x) == 0 {
		mean = slices.Repeat([]float64{math.NaN()}, cols)
		return mean, mean
	}
	share := float64(cols) / float64(len(x))
	mean, variance = columnSums(x, cols, share), make([]float64, cols)
	for i, v := range x {
		d := v - mean[i%cols]
		variance[i%cols] += share * d * d
	}
	return mean, variance
}

// matrixSize draws anything from one element to several threads' worth.
func (s *source) matrixSize() (rows, cols int) {
	cols = s.size(600)
	if s.IntN(6) == 0 {
		return 50_000 / cols, cols
	}
	return s.size(8000 / cols), cols
}

func TestMoments(t *testing.T) {
	s := newSource(t)
	for range many(64) {
		rows, cols := s.matrixSize()
		x, offset := s.floats(rows*cols, 1), float32(s.IntN(2))*1e4
		for i := range x {
			x[i] += offset
		}
		mean, variance := moments(widen(x), cols)
		s.solve(problem{fmt.Sprintf("%dx%d about %g", rows, cols, offset), 1e-5, func(m *simdtest.Memory) (func(*parallel.Runner), []result) {
			x, res := m.Copy(x), []result{{"mean", m.Floats(cols), mean}, {"variance", m.Floats(cols), variance}}
			return func(r *parallel.Runner) { kernel.Moments(r, x, res[0].got, res[1].got) }, res
		}})
	}
}

func TestColumnSums(t *testing.T) {
	s := newSource(t)
	for range many(64) {
		rows, cols := s.matrixSize()
		n, size := s.size(max(40_000/(rows*cols), 2)), rows*cols
		x, scale := s.floats(n*size, 1), []float32{1, 0.25}[s.IntN(2)]
		var want []float64
		for matrix := range slices.Chunk(x, size) {
			want = append(want, columnSums(widen(matrix), cols, float64(scale))...)
		}
		s.solve(problem{fmt.Sprintf("%d of %dx%d", n, rows, cols), 2e-5, func(m *simdtest.Memory) (func(*parallel.Runner), []result) {
			x, sums := m.Copy(x), m.Floats(n*cols)
			return func(r *parallel.Runner) { kernel.ColumnSums(r, x, sums, n, scale) }, []result{{"sums", sums, want}}
		}})
	}
}

func TestNormalize(t *testing.T) {
	s := newSource(t)
	for range many(96) {
		s.solve(s.norm(s.matrixSize()))
	}
}

func (s *source) norm(rows, cols int) problem {
	size, batchStats, inPlace := rows*cols, s.flip(), s.flip()
	x, dy, ep := s.floats(size, 1), s.floats(size, 1), s.epilogue(size, cols)
	ep.Bias = s.floats(cols, 1)
	p := kernel.Norm{Mean: s.floats(cols, 1), InvStd: s.floats(cols, 1), Gamma: s.floats(cols, 1), Beta: ep.Bias, Clamp: ep.Clamp}
	if s.flip() {
		for i := range x {
			x[i] += 1e4
		}
		for i := range p.Mean {
			p.Mean[i] += 1e4
		}
	}

	unit, scaled := make([]float64, size), make([]float64, size)
	for i, v := range x {
		unit[i] = (float64(v) - float64(p.Mean[i%cols])) * float64(p.InvStd[i%cols])
		scaled[i] = unit[i] * float64(p.Gamma[i%cols])
	}
	y := ep.apply(scaled)
	// The gradients are given the reference's y, so that rounding cannot move a gate.
	given, gated, dgamma := make([]float32, size), widen(dy), make([]float64, cols)
	for i, v := range y {
		if given[i] = float32(v); p.Clamp.On && (given[i] <= p.Clamp.Lo || given[i] >= p.Clamp.Hi) {
			gated[i] = 0
		}
		dgamma[i%cols] += gated[i] * unit[i]
	}
	dbeta, dx := columnSums(gated, cols, 1), slices.Clone(gated)
	for i := range dx {
		if batchStats {
			dx[i] -= (dbeta[i%cols] + unit[i]*dgamma[i%cols]) / float64(rows)
		}
		dx[i] *= float64(p.Gamma[i%cols]) * float64(p.InvStd[i%cols])
	}
	if !p.Clamp.On {
		given = nil
	}

	name := fmt.Sprintf("%dx%d, %+v, batch statistics %t", rows, cols, p.Clamp, batchStats)
	return problem{name, 2e-5, func(m *simdtest.Memory) (func(*parallel.Runner), []result) {
		out, ep := ep.place(m, size)
		p := kernel.Norm{Mean: m.Copy(p.Mean), InvStd: m.Copy(p.InvStd), Gamma: m.Copy(p.Gamma), Beta: ep.Bias, Clamp: p.Clamp}
		x, given := m.Copy(x), m.Copy(given)
		res := []result{
			{"y", out, y}, {"dy", m.Copy(dy), gated}, {"dx", m.Floats(size), dx},
			{"dgamma", m.Floats(cols), dgamma}, {"dbeta", m.Floats(cols), dbeta},
			{"BiasGrad's dy", m.Copy(dy), gated}, {"dbias", m.Floats(cols), dbeta},
		}
		if inPlace {
			res[2].got = x
		}
		return func(r *parallel.Runner) {
			kernel.Normalize(r, p, x, ep.Add, out)
			kernel.NormGrad{Norm: p, Batch: batchStats, X: x, Y: given, DY: res[1].got, DX: res[2].got, DGamma: res[3].got, DBeta: res[4].got}.Run(r)
			kernel.BiasGrad(r, p.Clamp, given, res[5].got, res[6].got)
		}, res
	}}
}
