package search

import (
	"slices"

	"github.com/quern/quern/internal/gradients/nearest"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/tensor"
)

// A store holds numbered vectors as the columns of blocks. A kernel then scores
// many vectors at once however narrow they are, and growing copies nothing.
//
// Cancellation makes the scores of package nearest useless as distances, so they
// only rule vectors out. For that, the rounding error in the score of x for the
// query q is below slack·(|x|² + |q|²/2). The part in x is added to its bias, and
// the part in q is taken off the floor.
type store struct {
	width, columns int
	slack          float64
	blocks         []nearest.Set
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
func (s *store) column(i int) []float32 {
	data, _, _ := s.blocks[i/s.columns].Rows.Raw()
	return data[i%s.columns:]
}

// set stores vector i, which is at most one beyond the last.
func (s *store) set(i int, v []float32) {
	if i == len(s.blocks)*s.columns {
		block := tensor.New(s.width+1, s.columns)
		s.blocks = append(s.blocks, nearest.Set{Rows: block.Slice(0, 0, s.width).Permute(1, 0), Bias: block.Select(0, s.width)})
	}
	simd.Transpose(s.column(i), s.columns, v, s.width, 1, s.width)
	s.blocks[i/s.columns].Bias.Data()[i%s.columns] = float32((s.slack - 0.5) * squaredLength(v))
}

func (s *store) get(i int, v []float32) {
	simd.Transpose(v, s.width, s.column(i), s.columns, s.width, 1)
}

// trim frees the blocks that the first n vectors do not need.
func (s *store) trim(n int) {
	s.blocks = slices.Delete(s.blocks, (n+s.columns-1)/s.columns, len(s.blocks))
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
