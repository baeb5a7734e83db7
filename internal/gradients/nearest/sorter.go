package nearest

import (
	"cmp"
	"slices"
)

// A Sorter does what Top does for a k in the thousands, where sorting by comparison would
// take most of the time. It puts the scores into as many buckets of equal width.
type Sorter struct {
	places []int32 // by bucket: where its next row goes
	sorted []int
}

// NewSorter returns a Sorter of n scores.
func NewSorter(n int) Sorter { return Sorter{make([]int32, n+1), make([]int, n)} }

// Top is the function Top. Its rows last until the next call.
func (s Sorter) Top(scores []float32, k int) []int {
	n, lo, hi := len(scores), scores[0], scores[0]
	for _, v := range scores {
		if v < lo {
			lo = v
		} else if v > hi {
			hi = v
		}
	}
	scale := float32(n) / (hi - lo)
	bucket := func(v float32) int {
		if at := (hi - v) * scale; at < float32(n-1) { // not a NaN, as equal or infinite scores give
			return int(at)
		}
		return n - 1
	}

	clear(s.places)
	for _, v := range scores {
		s.places[bucket(v)+1]++
	}
	k = min(k, n)
	needed := 0
	for ; int(s.places[needed]) < k; needed++ {
		s.places[needed+1] += s.places[needed]
	}
	for row, v := range scores {
		if b := bucket(v); b < needed {
			s.sorted[s.places[b]] = row
			s.places[b]++
		}
	}
	start := int32(0)
	for _, end := range s.places[:needed] {
		if end-start > 1 {
			slices.SortFunc(s.sorted[start:end], func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
		}
		start = end
	}
	return s.sorted[:k]
}
