package meta

import (
	"encoding/binary"
	"iter"
	"slices"
)

// Seen says which images a model has learnt from, and which were held out to test it.
type Seen struct {
	Trained Checksums `json:"trained,omitempty"`
	HeldOut Checksums `json:"held_out,omitempty"`
}

// Checksums are a set of numbers, stored in rising order as varints of their differences.
type Checksums []byte

// NewChecksums returns the set of the given numbers.
func NewChecksums(sums iter.Seq[uint64]) Checksums {
	var c Checksums
	last := uint64(0)
	for _, sum := range slices.Compact(slices.Sorted(sums)) {
		c, last = binary.AppendUvarint(c, sum-last), sum
	}
	return c
}

// Set returns the numbers.
func (c Checksums) Set() map[uint64]bool {
	set, sum := map[uint64]bool{}, uint64(0)
	for step, n := binary.Uvarint(c); n > 0; step, n = binary.Uvarint(c) {
		sum += step
		set[sum], c = true, c[n:]
	}
	return set
}
