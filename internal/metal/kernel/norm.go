package kernel

import (
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A Norm is batch normalisation's value for each channel, and the clamp after it.
type Norm struct {
	Mean, InvStd, Gamma, Beta []float32
	Clamp                     Clamp
	Whole                     // if the batch's statistics are those of a larger one
}

// A Whole is a batch that several processes each have a part of. The zero value is none.
type Whole struct {
	Group Group
	Rows  float32 // values of each channel
}

// A Group replaces each of the values by its sum over some processes.
type Group interface{ Sum(values []float32) }

func (p *Norm) scale(s *parallel.Scratch) []float32 {
	scale := s.Floats(len(p.Mean))
	simd.Mul(scale, p.InvStd, p.Gamma)
	return scale
}

// Normalize sets y = clamp((x-Mean)*InvStd*Gamma + Beta + add). add may be nil,
// and y may be x or add.
func Normalize(r *parallel.Runner, p Norm, x, add, y []float32) {
	if len(x) == 0 {
		return
	}
	defer r.Release(r.Mark())
	c, s := newColumns(len(x), len(p.Mean)), &r.Scratch
	parallel.For(r, c.parts, normalizing{c, x, y, c.repeat(s, p.Mean), c.repeat(s, p.scale(s)), Epilogue{Bias: c.repeat(s, p.Beta), Add: add, Clamp: p.Clamp}})
}

// repeated returns p's normalisation of count channels from first, for copy.
func (p *Prologue) repeated(s *parallel.Scratch, first, count int) normalizing {
	c := newColumns(taskFloats, count)
	part := func(v []float32) []float32 { return c.repeat(s, v[first:]) }
	return normalizing{columns: c, mean: part(p.Mean), scale: part(p.Scale), ep: Epilogue{Bias: part(p.Shift), Clamp: p.Clamp}}
}

// copy fills dst with normalised rows, which are a stride apart in src.
func (n *normalizing) copy(dst, src []float32, stride int) {
	if stride != n.cols {
		simd.Grid{Rows: len(dst) / n.cols, Cols: n.cols, Stride: stride}.NormalizeDense(dst, src, n.mean, n.scale, n.ep.Bias, n.ep.Clamp)
		return
	}
	n.x, n.y, n.size, n.parts = src, dst, len(dst), 1
	n.Do(0, nil)
}

type normalizing struct {
	columns
	x, y, mean, scale []float32
	ep                Epilogue
}

func (n *normalizing) Do(part int, _ *parallel.Scratch) {
	for at, g := range n.grids(n.span(part)) {
		g.Normalize(n.y[at:], n.x[at:], n.mean, n.scale, shifted(n.ep, at, 0))
	}
}
