package data

import "math/rand/v2"

// A purpose keeps the random numbers of one job apart from another's.
type purpose uint64

const (
	splitting purpose = iota
	shuffling
	augmenting
	holding
	holdingTest
)

// newRand returns a generator that depends on nothing but its arguments.
func newRand(seed uint64, p purpose, epoch int) *rand.Rand {
	return rand.New(rand.NewPCG(key(seed, p, epoch, 0)))
}

// key returns a generator's state. Neighbouring arguments give unrelated states.
func key(seed uint64, p purpose, epoch, sample int) (hi, lo uint64) {
	hi = mix(mix(mix(seed)+uint64(p)) + uint64(epoch))
	return hi, mix(hi + uint64(sample))
}

// mix is one step of the SplitMix64 generator.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
