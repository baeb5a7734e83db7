package data

import (
	"math"
	"math/bits"
	"slices"

	"github.com/quern/quern/vision"
)

// chooseRange returns the range in which to read 16-bit images, from those that the
// training images use. One range serves them all, so they keep their relative brightness.
func (o *opener) chooseRange(given vision.Range, used []vision.Range) vision.Range {
	var lows, highs []int
	for i, r := range used {
		switch {
		case r == vision.Range{}: // an 8-bit image
		case o.Version1:
			return vision.AllBits
		case i < o.training:
			lows, highs = append(lows, int(r.Black)), append(highs, int(r.White))
		}
	}
	if len(highs) == 0 {
		return given
	}
	slices.Sort(lows)
	slices.Sort(highs)
	odd := (len(highs) + 40) / 50 // images at each end, such as an overexposed frame, that have no say
	low, high := lows[odd], highs[len(highs)-1-odd]

	// A model's range stays, unless these images would be nearly black or mostly white in it.
	black, white := int(given.Black), int(given.White)
	if white > 0 && high >= black+(white-black)/8 && (black > 0 || high <= 2*white+1) {
		return given
	}
	// Sensors have an even number of bits. That agrees with 8-bit copies, and leaves room for brighter images.
	depth := func(v int) int { return 1<<max((bits.Len(uint(v))+1)&^1, 8) - 1 }
	black, white = 0, depth(high)
	switch {
	case high >= 1<<12 && high-low <= high/8 && len(highs) == o.training:
		// A band far from zero, as of CT scans stored unsigned, and no 8-bit file to agree with.
		black, white = low, min(low+depth(high-low), math.MaxUint16)
	case high >= 1<<14:
		return vision.AllBits
	}
	o.note("16-bit images are read with %d as black and %d as white", black, white)
	return vision.Range{Black: uint16(black), White: uint16(white)}
}
