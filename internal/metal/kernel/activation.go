package kernel

import (
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// An Activation is an element-wise function that no micro-kernel applies as it stores.
// A Filter applies it to each part of its result while that is still in cache.
type Activation interface {
	// Activate replaces each element of y by its image, which depends on nothing else.
	Activate(y []float32, s *parallel.Scratch)
}

// activate applies p's activation, if it has one, to a matrix at the start of y.
func (p *packed) activate(s *parallel.Scratch, y []float32, g simd.Grid) {
	const long = 2048 // floats that repay a call, and stay in the first cache
	switch {
	case p.then == nil:
	case g.Cols == g.Stride:
		p.then.Activate(y[:g.Rows*g.Cols], s)
	case 8*g.Cols > long:
		for i := range g.Rows {
			p.then.Activate(y[i*g.Stride:][:g.Cols], s)
		}
	default: // a call for each short row would cost more than copying them together
		defer s.Release(s.Mark())
		joined := s.Floats(long)
		for i, step := 0, long/g.Cols; i < g.Rows; i += step {
			rows := min(step, g.Rows-i)
			simd.CopyRows(joined, g.Cols, y[i*g.Stride:], g.Stride, rows, g.Cols)
			p.then.Activate(joined[:rows*g.Cols], s)
			simd.CopyRows(y[i*g.Stride:], g.Stride, joined, g.Cols, rows, g.Cols)
		}
	}
}

// activationCost is the cost of activate on so many elements: that of a pass of its own.
func (p *packed) activationCost(elements float64) Cost {
	if p.then == nil {
		return Cost{}
	}
	return Cost{Work: 2 * MoveWork * elements}
}
