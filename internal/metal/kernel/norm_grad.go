package kernel

import (
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A NormGrad is the way back through Normalize. Its first pass sums over DY, and its second makes DX.
type NormGrad struct {
	Norm
	Batch bool // the mean and variance are X's own, so the gradient passes through them too
	// Given the result Y, the first pass zeroes DY where that was clamped, which makes it the
	// gradient of the addend. If there was none, Y may be nil: the clamp then follows from X.
	X, Y, DY      []float32
	DX            []float32 // may be X, DY, or nil if it is not wanted
	DGamma, DBeta []float32
	Sums          []float32 // if not nil, a ConvGrad has made the first pass, and this is its result
}

// Run computes the gradients.
func (g NormGrad) Run(r *parallel.Runner) {
	defer r.Release(r.Mark())
	if second := g.begin(r); len(g.DX) > 0 {
		parallel.For(r, second.parts, second)
	}
}

// begin makes the first pass, and returns the second, which lies in r's scratch.
func (g *NormGrad) begin(r *parallel.Runner) normalizingGrad {
	c, s := newColumns(len(g.DY), len(g.Mean)), &r.Scratch
	scale := g.scale(s)
	second := normalizingGrad{columns: c, x: g.X, dy: g.DY, dx: g.DX, mean: c.repeat(s, g.Mean), scale: c.repeat(s, scale)}
	sums := gradSums{columns: c, gate: simd.Gating{Bounds: g.Clamp}, x: g.X, y: g.Y, dy: g.DY, mean: second.mean}
	if g.Y == nil && g.Clamp.On {
		second.gate = simd.Gating{Bounds: g.Clamp, Scale: second.scale, Bias: c.repeat(s, g.Beta)}
		sums.gate = second.gate
	}
	dgamma, dbeta := g.DGamma, g.DBeta
	if g.Sums == nil {
		sums.run(r, dbeta, dgamma)
	} else {
		copy(dgamma, g.Sums[copy(dbeta, g.Sums):])
	}
	simd.Mul(dgamma, dgamma, g.InvStd)
	if len(g.DX) == 0 {
		return second
	}
	slope, shift := r.Floats(c.cols), r.Floats(c.cols)
	if g.Batch {
		rows := float32(len(g.DY) / c.cols)
		if g.Group != nil { // the gradients of gamma and beta stay this part's
			both := r.Floats(2 * c.cols)
			copy(both[copy(both, dgamma):], dbeta)
			g.Group.Sum(both)
			dgamma, dbeta, rows = both[:c.cols], both[c.cols:], g.Rows
		}
		simd.Affine(shift, scale, -1/rows, 0)
		simd.Mul(slope, shift, g.InvStd)
		simd.Mul(slope, slope, dgamma)
		simd.Mul(shift, shift, dbeta)
	} else {
		clear(slope)
		clear(shift)
	}
	second.slope, second.shift = c.repeat(s, slope), c.repeat(s, shift)
	return second
}

type normalizingGrad struct {
	columns
	x, dy, dx, mean, scale, slope, shift []float32
	gate                                 simd.Gating
}

func (n *normalizingGrad) Do(part int, _ *parallel.Scratch) {
	lo, hi := n.span(part)
	n.store(n.dx[lo:hi], lo)
}

// store fills dst with the gradient from an offset on.
func (n *normalizingGrad) store(dst []float32, lo int) {
	for at, g := range n.grids(lo, lo+len(dst)) {
		g.Grad(dst[at-lo:], n.dy[at:], n.x[at:], n.mean, n.scale, n.slope, n.shift, n.gate.Bias, n.gate.Bounds)
	}
}

// BiasGrad zeroes dy where act clamped y, and sets dbias to its column sums.
func BiasGrad(r *parallel.Runner, act Clamp, y, dy, dbias []float32) {
	if !act.On || len(dy) == 0 {
		ColumnSums(r, dy, dbias, 1, 1)
		return
	}
	defer r.Release(r.Mark())
	c := newColumns(len(dy), len(dbias))
	zeros := r.Floats(c.period)
	clear(zeros)
	gradSums{columns: c, gate: simd.Gating{Bounds: act}, x: y, y: y, dy: dy, mean: zeros}.run(r, dbias, r.Floats(c.cols))
}

// gradSums gates dy and sums its columns, alone and times x-mean.
type gradSums struct {
	columns
	gate           simd.Gating
	x, y, dy, mean []float32
	sums, dots     []float32 // a joined row for each part
}

func (j gradSums) run(r *parallel.Runner, sums, dots []float32) {
	j.sums, j.dots = r.Floats(j.parts*j.period), r.Floats(j.parts*j.period)
	parallel.For(r, j.parts, j)
	j.totalParts(sums, j.sums)
	j.totalParts(dots, j.dots)
}

func (j *gradSums) Do(part int, _ *parallel.Scratch) {
	lo, hi := j.span(part)
	j.add(part, lo, hi, true, true)
}

// add adds the floats [lo, hi) to a part's sums, of which they may be the first and the last.
func (j *gradSums) add(part, lo, hi int, first, last bool) {
	sums, dots := j.sums[part*j.period:][:j.period], j.dots[part*j.period:][:j.period]
	if first {
		clear(sums)
		clear(dots)
	}
	for at, g := range j.grids(lo, hi) {
		g.GradSums(j.dy[at:], j.x[at:], from(j.y, at), j.mean, sums, dots, j.gate)
	}
	if last {
		j.fold(sums)
		j.fold(dots)
	}
}
