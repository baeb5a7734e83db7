package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A Gather makes an image out of channels of other images, all of one height and width.
type Gather struct {
	Sources  []int // the channels of each
	Runs     []Run // which cover the result's channels
	Channels int
}

// A Run is Count channels of a source, from First on. They go to every Step'th
// channel of the result, from To on.
type Run struct{ Source, First, Count, To, Step int }

// A Source holds an image. Callers have a list of their own type, and making one of
// slices would allocate.
type Source interface{ Floats() []float32 }

// GatherChannels gathers so many pixels of x into y.
func GatherChannels[S Source](r *parallel.Runner, g *Gather, pixels int, x []S, y []float32) {
	parts := g.parts(pixels)
	parallel.For(r, parts, gathering[S]{g, x, y, pixels, parts})
}

// parts cuts so finely that what one run has written is still in cache for the next.
func (g *Gather) parts(pixels int) int { return ints.CeilDiv(pixels, max(taskFloats/2/g.Channels, 8)) }

type gathering[S Source] struct {
	*Gather
	x             []S
	y             []float32
	pixels, parts int
}

func (j *gathering[S]) Do(part int, _ *parallel.Scratch) {
	lo, hi := span(part, j.parts, j.pixels)
	gather(j.Gather, j.y[lo*j.Channels:], j.x, lo, hi)
}

// gather puts the pixels [lo, hi) at the start of y.
func gather[S Source](g *Gather, y []float32, x []S, lo, hi int) {
	for _, run := range g.Runs {
		stride := g.Sources[run.Source]
		dst, src := y[run.To:], x[run.Source].Floats()[lo*stride+run.First:]
		if run.Step == 1 {
			simd.CopyRows(dst, g.Channels, src, stride, hi-lo, run.Count)
			continue
		}
		for i := range hi - lo {
			pixel := dst[i*g.Channels:]
			for k, v := range src[i*stride:][:run.Count] {
				pixel[k*run.Step] = v
			}
		}
	}
}

// cost is the cost of gathering in so many parts.
func (g *Gather) cost(pixels, parts int) Cost {
	return Cost{Work: MoveWork*times(pixels, g.Channels+vector*len(g.Runs)) + CallWork*times(parts, len(g.Runs))}
}

// Cost is the cost of GatherChannels.
func (g *Gather) Cost(pixels int) Cost { return g.cost(pixels, g.parts(pixels)) }
