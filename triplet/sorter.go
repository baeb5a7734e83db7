package triplet

import "slices"

// A sorter does what least does for a k in the thousands, where sorting by comparison would
// take most of the time. It deals the values into as many buckets of equal width.
type sorter struct {
	places []int32 // by bucket: where its next candidate goes
	sorted []candidate
}

func newSorter(n int) sorter { return sorter{make([]int32, n+1), make([]candidate, n)} }

// least returns the k least of n values, or all, in order. They last until the next call.
func (s sorter) least(values []float32, k int) []candidate {
	n, lo, hi := len(values), values[0], values[0]
	for _, v := range values {
		if v < lo {
			lo = v
		} else if v > hi {
			hi = v
		}
	}
	scale := float32(n) / (hi - lo)
	bucket := func(v float32) int {
		if at := (v - lo) * scale; at < float32(n-1) { // not a NaN, as equal or infinite values give
			return int(at)
		}
		return n - 1
	}

	clear(s.places)
	for _, v := range values {
		s.places[bucket(v)+1]++
	}
	k = min(k, n)
	needed := 0
	for ; int(s.places[needed]) < k; needed++ {
		s.places[needed+1] += s.places[needed]
	}
	for row, v := range values {
		if b := bucket(v); b < needed {
			s.sorted[s.places[b]] = candidate{row, v}
			s.places[b]++
		}
	}
	start := int32(0)
	for _, end := range s.places[:needed] {
		if end-start > 1 {
			slices.SortFunc(s.sorted[start:end], byValue)
		}
		start = end
	}
	return s.sorted[:k]
}
