package search

import (
	"slices"

	"github.com/quern/quern/internal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A store holds numbered vectors as the columns of blocks. A kernel then scores
// many vectors at once however narrow they are, and growing copies nothing.
//
// The score of x for the query q is q·x - |x|²/2, which is (|q|² - |q-x|²)/2: the
// higher, the nearer. A block has one more row for the second term. Cancellation
// makes scores useless as distances, so they only rule vectors out. For that, a
// score's rounding error is below slack·(|x|² + |q|²/2). The part in x is added to
// the extra row, and the part in q is taken off the floor.
type store struct {
	width, columns int
	slack          float64
	blocks         [][]float32
}

func newStore(width int) store {
	// A block has about 512 KiB, or less if its scores would crowd the first-level
	// cache. Its rows are an odd number of cache lines, or a column would fall in
	// few of the cache's sets.
	const line = 16
	lines := min(1<<17/line/width|1, 63)
	// A sum of n terms is off by n·2⁻²⁴ of their magnitudes, to first order, in
	// whatever order it is taken. Twice that covers the rest.
	return store{width: width, columns: lines * line, slack: float64(width+2) * 0x1p-23}
}

// column returns the memory of vector i, whose values lie s.columns apart.
func (s *store) column(i int) []float32 { return s.blocks[i/s.columns][i%s.columns:] }

// set stores vector i, which is at most one beyond the last.
func (s *store) set(i int, v []float32) {
	if i == len(s.blocks)*s.columns {
		s.blocks = append(s.blocks, parallel.Alloc((s.width+1)*s.columns))
	}
	column := s.column(i)
	simd.Transpose(column, s.columns, v, s.width, 1, s.width)
	column[s.width*s.columns] = float32((s.slack - 0.5) * squaredLength(v))
}

func (s *store) get(i int, v []float32) {
	simd.Transpose(v, s.width, s.column(i), s.columns, s.width, 1)
}

// trim frees the blocks that the first n vectors do not need.
func (s *store) trim(n int) {
	s.blocks = slices.Delete(s.blocks, (n+s.columns-1)/s.columns, len(s.blocks))
}

// score scores the first len(scores) vectors of a block.
func (s *store) score(scores []float32, block int, q []float32) {
	copy(scores, s.blocks[block][s.width*s.columns:])
	simd.Axpys(scores, s.blocks[block], s.columns, q)
}

// floor returns a score that is reached by every vector within a distance of the
// query. The query's length and the distance are given squared.
func (s *store) floor(length, distance float64) float64 {
	const underflow = 0x1p-126 // more than all of a score's products can lose to it
	return ((1-s.slack)*length-distance)/2 - underflow
}

// squaredDistance compares q with vector i in float64, from their differences.
func (s *store) squaredDistance(i int, q []float32) (sum float64) {
	column := s.column(i)
	for j, a := range q {
		d := float64(a) - float64(column[j*s.columns])
		sum += float64(d * d) // converted, so that no CPU fuses it and rounds otherwise
	}
	return sum
}
