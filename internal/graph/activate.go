package graph

import (
	"slices"

	"github.com/quern/quern/internal/parallel"
)

// Activate implements kernel.Activation, so that the planner can hand op to a convolution.
func (op Unary) Activate(y []float32, s *parallel.Scratch) { unaries[op].activate(y, s, 0, 0) }

// Activate implements kernel.Activation.
func (op LeakyReLU) Activate(y []float32, s *parallel.Scratch) { leakyReLU.activate(y, s, op.Slope, 0) }

// Activate implements kernel.Activation.
func (op HardSigmoid) Activate(y []float32, s *parallel.Scratch) {
	hardSigmoid.activate(y, s, op.Slope, op.Shift)
}

func (f function) activate(y []float32, s *parallel.Scratch, a, b float32) {
	defer s.Release(s.Mark())
	t, u := s.Floats(chunkLen), s.Floats(chunkLen)
	for part := range slices.Chunk(y, chunkLen) {
		f.apply(chunk{x: part, y: part, t: t[:len(part)], u: u[:len(part)], a: a, b: b})
	}
}
