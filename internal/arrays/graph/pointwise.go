package graph

import (
	"slices"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
)

// chunkLen is the elements that a chain of vector kernels keeps in the L1 cache.
const chunkLen = 1024

// A chunk is part of an element-wise computation, with its constants a, b and c and
// two temporaries. All its slices have one length.
type chunk struct {
	x, y, g []float32
	t, u    []float32
	a, b, c float32
}

// A function is an element-wise function of one value.
type function struct {
	apply  func(c chunk) // sets y from x, which may be the same memory
	derive func(c chunk) // multiplies g by dy/dx
}

func (f function) forward(r *parallel.Runner, x, y Operand, a, b float32) {
	mapping{f: f.apply, all: chunk{x: x.Data, y: y.Data, a: a, b: b}}.run(r)
}

func (f function) backward(g *Grad, a, b float32) {
	mapping{f: f.derive, all: chunk{x: g.In[0].Data, y: g.Out.Data, g: g.DOut.Data, a: a, b: b}}.run(g.R)
	g.Hand(0)
}

// activate is forward in place, on one thread. An operation that has an Activate method
// is a kernel.Activation, which the planner hands to the convolution before it.
func (f function) activate(y []float32, s *parallel.Scratch, a, b float32) {
	defer s.Release(s.Mark())
	t, u := s.Floats(chunkLen), s.Floats(chunkLen)
	for part := range slices.Chunk(y, chunkLen) {
		f.apply(chunk{x: part, y: part, t: t[:len(part)], u: u[:len(part)], a: a, b: b})
	}
}

// A mapping calls f on each chunk of all.
type mapping struct {
	f     func(chunk)
	all   chunk
	tasks kernel.Runs
}

func (j mapping) run(r *parallel.Runner) {
	j.tasks = kernel.Cut(r, len(j.all.x), chunkLen, 1)
	parallel.For(r, j.tasks.Count, j)
}

func (j *mapping) Do(task int, s *parallel.Scratch) {
	c, t, u := j.all, s.Floats(chunkLen), s.Floats(chunkLen)
	for lo, end := j.tasks.At(task); lo < end; lo += chunkLen {
		hi := min(lo+chunkLen, end)
		c.x, c.y, c.t, c.u = j.all.x[lo:hi], j.all.y[lo:hi], t[:hi-lo], u[:hi-lo]
		if j.all.g != nil {
			c.g = j.all.g[lo:hi]
		}
		j.f(c)
	}
}

// pointwise is embedded by element-wise operations on one value.
type pointwise struct {
	anyLayout
	perSample
}

func (pointwise) Shape(in []Shape) (Shape, error) { return in[0], nil }

func (pointwise) inPlace() {}
