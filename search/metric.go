package search

import (
	"errors"
	"fmt"
	"math"
)

// A Metric says what distance means.
type Metric int

const (
	// Euclidean is the length of the difference, which a triplet loss trains.
	Euclidean Metric = iota
	// Cosine is 1 minus the cosine of the angle, from 0 to 2. It ignores length,
	// which suits the features of a classifier's backbone.
	Cosine
)

// maxLength keeps the product of two vectors within float32's range.
const maxLength = 1e18

// check reports a vector that has no distance from others, as the end of a sentence.
func (m Metric) check(v []float32) error {
	switch squared := squaredLength(v); {
	case math.IsNaN(squared) || math.IsInf(squared, 0):
		return errors.New("holds a NaN or an infinity")
	case squared > maxLength*maxLength:
		return fmt.Errorf("is longer than %g", maxLength)
	case squared == 0 && m == Cosine:
		return errors.New("is zero, and so has no angle")
	}
	return nil
}

// stored returns v as the index keeps it, using temp if that differs. At unit
// length the order by angle is the Euclidean order, so one scan serves both.
func (m Metric) stored(temp, v []float32) []float32 {
	if m == Euclidean {
		return v
	}
	scale := 1 / math.Sqrt(squaredLength(v))
	for i, a := range v {
		temp[i] = float32(float64(a) * scale)
	}
	return temp
}

// distance converts the squared Euclidean distance of two stored vectors.
func (m Metric) distance(squared float64) float64 {
	if m == Cosine {
		return squared / 2
	}
	return math.Sqrt(squared)
}

// squared undoes distance.
func (m Metric) squared(distance float64) float64 {
	if m == Cosine {
		return 2 * distance
	}
	return distance * distance
}

// squaredLength works in float64, where no float32's square overflows or vanishes.
func squaredLength(v []float32) (sum float64) {
	for _, a := range v {
		sum += float64(a) * float64(a)
	}
	return sum
}
