package kernel_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// ConvGrad gives what its steps give one after another, and the same bits on any number of threads.
func TestConvGrad(t *testing.T) {
	s, r := newSource(t), runners[0]
	cases := 96
	if testing.Short() || simd.Tier() == "generic" {
		cases = 8
	}
	for i := 0; i < cases; {
		c := kernel.ConvShape{Window: square(s.size(30), 3, 1), In: s.between(8, 64), Out: s.between(8, 64), Groups: 1, Precision: kernel.Precision(s.IntN(2))}
		c.W, c.PadTop, c.PadLeft, c.PadBottom, c.PadRight = s.size(30), s.IntN(4), s.IntN(4), s.IntN(4), s.IntN(4)
		if s.IntN(2) == 0 {
			c.In, c.Out = 16<<s.IntN(3), 16<<s.IntN(3)
		}
		n := s.size(12)
		if !c.JoinsGrads(n) {
			continue
		}
		staged, added, normed, accumulate := i&1 > 0, i&2 > 0, i&4 > 0, s.IntN(2) == 0
		i++
		norm := func(channels int) kernel.Norm {
			return kernel.Norm{Mean: s.floats(channels, 1), InvStd: slices.Repeat([]float32{1}, channels), Gamma: s.floats(channels, 1), Beta: s.floats(channels, 1), Clamp: kernel.ReLU}
		}
		oh, ow := c.Window.Out()
		in, out := n*c.H*c.W*c.In, n*oh*ow*c.Out
		before := kernel.NormGrad{Norm: norm(c.In), X: s.floats(in, 1)}
		after := kernel.NormGrad{Norm: norm(c.Out), Batch: true, X: s.floats(out, 1)}
		x, w, dy := before.X, s.floats(9*c.In*c.Out, 1), s.floats(out, 1)
		if staged {
			c.Before = &kernel.Prologue{Mean: before.Mean, Scale: before.Gamma, Shift: before.Beta, Clamp: before.Clamp}
		} else {
			x = s.floats(in, 1)
			before.Y = x
		}
		if added {
			after.Y = s.floats(out, 1)
		}

		// A result is dx, dw, the norm before's two sums, and the norm after's.
		ends := []int{0, in, in + len(w), in + len(w) + 2*c.In, in + len(w) + 2*c.In + 2*c.Out}
		old := s.floats(ends[4], 1)
		part := func(all []float32, i int) []float32 { return all[ends[i]:ends[i+1]] }
		begin := func(all []float32) kernel.NormGrad {
			copy(all, old)
			g := after
			g.X, g.DY, g.DBeta, g.DGamma = slices.Clone(g.X), slices.Clone(dy), part(all, 3)[:c.Out], part(all, 3)[c.Out:]
			if normed {
				g.DX = g.X
			}
			return g
		}
		joined := func(r *parallel.Runner, all []float32) {
			kernel.ConvGrad{
				X: x, W: w, DY: dy, DX: part(all, 0), DW: part(all, 1), AddX: accumulate, AddW: accumulate,
				After: begin(all), Before: kernel.NormSums{X: before.X, Mean: before.Mean, Clamp: before.Clamp, Sums: part(all, 2)},
			}.Run(r, c, n)
		}
		want, got := make([]float32, len(old)), make([]float32, len(old))
		dz := dy
		if g := begin(want); normed {
			g.Run(r)
			dz = g.DX
		}
		kernel.ConvFilterGrad(r, c, n, x, dz, part(want, 1), accumulate)
		kernel.ConvInputGrad(r, c, n, dz, w, part(want, 0), accumulate)
		before.DY, before.DBeta, before.DGamma = part(want, 0), part(want, 2)[:c.In], part(want, 2)[c.In:]
		before.Run(r)

		name := fmt.Sprintf("ConvGrad %d, of %d of %+v", i, n, c)
		joined(r, got)
		for i := range 4 {
			if e := relative(part(got, i), part(want, i)); !(e < 1e-5) {
				t.Errorf("%s: result %d is off by %v", name, i, e)
			}
		}
		s.sameBits(name, len(old), joined)
	}
}
