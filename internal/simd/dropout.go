package simd

import "math"

// laneNumbers holds the integers from 0, for the widest vector.
var laneNumbers = func() (s [16]float32) {
	for i := range s {
		s[i] = math.Float32frombits(uint32(i))
	}
	return s
}()

// Dropout multiplies each element of x by 0 with probability p, and otherwise by 1/(1-p).
// The choice is a hash of the key and the element's position, which for x[0] is first.
// So it is the same on every tier, however a tensor is cut into calls.
func Dropout(dst, x []float32, p float64, key uint64, first int) {
	sameLength(len(dst), len(x))
	position, threshold, scale := uint32(key)+uint32(first), uint32(p*(1<<30)), float32(1/(1-p))
	if !native() {
		factor := [2]float32{scale, 0} // no branch to mispredict
		for i, v := range x {
			h := mix(mix(position+uint32(i)) ^ uint32(key>>32))
			dst[i] = v * factor[(h>>2-threshold)>>31]
		}
		return
	}
	bits := math.Float32frombits
	for at := 0; at < len(x); at += sweep {
		run(kDropout, &streamArgs{
			cols: 4 * min(sweep, len(x)-at), p: [8]*float32{&dst[at], &x[at], &laneNumbers[0]},
			k: constants{bits(position + uint32(at)), bits(uint32(key >> 32)), bits(threshold + 1<<28), scale},
		})
	}
}

// mix is MurmurHash3's finaliser.
func mix(h uint32) uint32 {
	h = (h ^ h>>16) * 0x85ebca6b
	h = (h ^ h>>13) * 0xc2b2ae35
	return h ^ h>>16
}
