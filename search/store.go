package search

import (
	"slices"

	"github.com/quern/quern/internal/gradients/nearest"
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/simd"
)

// A store holds numbered vectors in chunks, so that growing copies nothing. A search
// scans their 8-bit copies in the sieve, and reads only the vectors that it leaves.
type store struct {
	width, rows int // rows of a chunk
	chunks      [][]float32
	sieve       nearest.Sieve
	centred     int // how many vectors the sieve's origin is the mean of
}

// mostCentred vectors give a mean that is good enough, and copying them again holds up no search for long.
const mostCentred = 4096

func newStore(width int) store {
	return store{width: width, rows: 1 << 16 / width, sieve: nearest.NewSieve(width)}
}

// vector returns the memory of vector i.
func (s *store) vector(i int) []float32 { return s.chunks[i/s.rows][i%s.rows*s.width:][:s.width] }

// set stores vector i, which is at most one beyond the last.
func (s *store) set(i int, v []float32) {
	if i == len(s.chunks)*s.rows {
		s.chunks = append(s.chunks, make([]float32, s.rows*s.width))
	}
	copy(s.vector(i), v)
	if n := i + 1; n >= 16*s.centred && n <= mostCentred {
		s.centre(n)
	} else {
		s.sieve.Set(i, v)
	}
}

// centre measures all n vectors from their mean, or an offset that they share would use up the copies' bits.
func (s *store) centre(n int) {
	clear(s.sieve.Origin)
	for i := range n {
		simd.Axpy(1/float32(n), s.vector(i), s.sieve.Origin)
	}
	for i := range n {
		s.sieve.Set(i, s.vector(i))
	}
	s.centred = n
}

// trim frees what the first n vectors do not need.
func (s *store) trim(n int) {
	s.chunks = slices.Delete(s.chunks, ints.CeilDiv(n, s.rows), len(s.chunks))
	s.sieve.Trim(n)
	if n == 0 {
		s.centred = 0
	}
}

// squaredDistance compares q with vector i in float64, from their differences.
func (s *store) squaredDistance(i int, q []float32) (sum float64) {
	for j, a := range s.vector(i) {
		d := float64(q[j]) - float64(a)
		sum += float64(d * d) // converted, so that no CPU fuses it and rounds otherwise
	}
	return sum
}
