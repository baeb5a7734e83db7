package kernel_test

import (
	"fmt"
	"testing"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd/simdtest"
)

type image []float32

func (x image) Floats() []float32 { return x }

func TestGatherAndConvAfter(t *testing.T) {
	s := newSource(t)
	for range many(40) {
		shape := kernel.ConvShape{Window: square(s.size(18), 1, 1), Out: s.size(150), Groups: 1}
		g := s.gather()
		shape.In = g.Channels
		s.solve(s.after(shape, g, s.size(3)))
	}
}

// gather draws runs that follow each other, or are interleaved.
func (s *source) gather() *kernel.Gather {
	g := new(kernel.Gather)
	for range s.size(3) {
		count, ways := s.size(40), s.size(3)
		for way := range ways {
			run := kernel.Run{Source: len(g.Sources), First: s.size(4) - 1, Count: count, To: g.Channels + way, Step: ways}
			g.Sources, g.Runs = append(g.Sources, run.First+count+s.size(4)-1), append(g.Runs, run)
		}
		g.Channels += count * ways
	}
	return g
}

func (s *source) after(shape kernel.ConvShape, g *kernel.Gather, n int) problem {
	in, pixels := g.Channels, n*shape.H*shape.W
	var sources []image
	for _, channels := range g.Sources {
		sources = append(sources, s.floats(pixels*channels, 1))
	}
	x := make([]float32, pixels*in)
	for _, run := range g.Runs {
		for i := range pixels * run.Count {
			pixel, k := i/run.Count, i%run.Count
			x[pixel*in+run.To+k*run.Step] = sources[run.Source][pixel*g.Sources[run.Source]+run.First+k]
		}
	}
	gathered, p := widen(x), kernel.Prologue{Gather: g}
	if scales := s.IntN(3); scales > 0 {
		p.Mean, p.Scale, p.Shift, p.Clamp = s.floats(in, 1), s.floats(in*[]int{1: 1, n}[scales], 1), s.floats(in, 1), s.clamp()
		for i := range x {
			c := i % in
			if x[i] = (x[i]-p.Mean[c])*p.Scale[(i/(len(x)/n)*in+c)%len(p.Scale)] + p.Shift[c]; p.Clamp.On {
				x[i] = min(max(x[i], p.Clamp.Lo), p.Clamp.Hi)
			}
		}
	}
	size := pixels * shape.Out
	w, epilogue := s.floats(shape.Out*in, in), s.epilogue(size, shape.Out)
	sums, _, _ := convolve(shape, n, x, w, make([]float32, size))
	return problem{fmt.Sprintf("%d of %+v after %+v", n, shape, *g), 1e-5, func(m *simdtest.Memory) (func(*parallel.Runner), []result) {
		var x []image
		for _, source := range sources {
			x = append(x, m.Copy(source))
		}
		f, copied := packFilter(runners[0], shape, w), m.Floats(len(gathered))
		y, ep := epilogue.place(m, size)
		return func(r *parallel.Runner) {
			kernel.GatherChannels(r, g, pixels, x, copied)
			kernel.ConvAfter(r, f, p, n, x, y, ep)
		}, []result{{"GatherChannels", copied, gathered}, {"ConvAfter", y, epilogue.apply(sums)}}
	}}
}
