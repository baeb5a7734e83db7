package search

import (
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A screen compares a query with vectors in float32. That spares the time of float64 where many are
// too alike for their copies to tell apart. Once it is asked about neighbours, it takes a run at a time.
type screen struct {
	*store
	n                    int // vectors
	query                []float32
	scratch              *parallel.Scratch
	queries, ones, diffs []float32 // for a whole run, once there has been one
	squares              []float32 // of the vectors from first on
	first, last          int       // the latter is the one that it was last asked about
}

// runFloats stay in the first cache.
const runFloats = 2048

// beyond reports whether vector i is provably farther than a squared distance. Each i is larger than the last.
func (s *screen) beyond(i int, squared float64) bool {
	if i >= s.first+len(s.squares) {
		s.measure(i)
	}
	s.last = i
	// A sum of n squares is off by n·2⁻²⁴ of itself, to first order, in whatever order it is taken.
	const underflow = 0x1p-126
	return float64(s.squares[i-s.first]) > squared*(1+float64(s.width+4)*0x1p-23)+underflow
}

// measure makes squares start at vector i.
func (s *screen) measure(i int) {
	most, count := max(runFloats/s.width, 1), 1
	if s.diffs == nil {
		s.queries, s.diffs, s.squares = s.query, s.scratch.Floats(most*s.width), s.scratch.Floats(most)
	} else if i-s.last <= 8 {
		count = min(most, s.n-i, s.rows-i%s.rows)
	}
	s.first, s.squares = i, s.squares[:count]
	diffs := s.diffs[:count*s.width]
	if len(s.queries) < len(diffs) {
		s.queries, s.ones = s.scratch.Floats(most*s.width), s.scratch.Floats(s.width)
		simd.CopyRows(s.queries, s.width, s.query, 0, most, s.width)
		simd.Fill(s.ones, 1)
	}
	simd.Sub(diffs, s.queries[:len(diffs)], s.vector(i)[:len(diffs)])
	if count == 1 {
		s.squares[0] = simd.Dot(diffs, diffs)
		return
	}
	simd.Mul(diffs, diffs, diffs)
	clear(s.squares)
	simd.Dots(s.squares, diffs, s.width, s.ones)
}
