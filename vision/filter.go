package vision

// weightBits is the fixed-point precision of a filter: 8 bits of sample and 22 of
// weight leave room in 32 for rounding errors to add up.
const weightBits = 22

// An axis says which part of the scaled image is wanted along one direction.
type axis struct {
	stored int // pixels in the image
	scaled int // pixels after scaling
	first  int // the first scaled pixel that is wanted
	count  int // how many are wanted
	margin int // where they start in the result
}

// centred fits a scaled axis to a result of the given length, by cropping or padding.
func centred(stored, scaled, result int) axis {
	if scaled < result {
		return axis{stored: stored, scaled: scaled, count: scaled, margin: (result - scaled) / 2}
	}
	excess := scaled - result
	first := excess / 2
	first += excess & first & 1 // a half rounds to even, as in torchvision
	return axis{stored: stored, scaled: scaled, first: first, count: result}
}

// mirrored returns the same part of the image, counted from the other end.
func (a axis) mirrored() axis {
	a.first = a.scaled - a.first - a.count
	return a
}

// A filter holds, for each output pixel on an axis, the weights of a run of stored pixels.
type filter struct {
	taps    []taps
	weights []uint32 // storage for the taps
}

type taps struct {
	first   int
	weights []uint32
}

// weight returns the weight of stored pixel i.
func (t taps) weight(i int) uint64 {
	if i -= t.first; i < 0 || i >= len(t.weights) {
		return 0
	}
	return uint64(t.weights[i])
}

// set makes f a triangle filter, widened when the axis shrinks so that every
// pixel counts.
//
// Positions are integers, in units of 1/(2·scaled) pixel. So weights are the same
// on every machine, and exactly symmetric for a mirrored image.
func (f *filter) set(a axis) {
	pitch := 2 * int64(a.scaled)
	radius := max(2*int64(a.stored), pitch)
	f.taps = grow(f.taps, a.count)
	f.weights = grow(f.weights, a.count*int(2*radius/pitch+1))
	free := f.weights
	for j := range f.taps {
		// Measured from the middle of the first pixel.
		centre := int64(2*(a.first+j)+1)*int64(a.stored) - pitch/2
		lo := max(centre-radius+pitch, 0) / pitch
		hi := min((centre+radius+pitch-1)/pitch, int64(a.stored))
		height := func(i int64) int64 { return radius - max(i*pitch-centre, centre-i*pitch) }
		var total int64
		for i := lo; i < hi; i++ {
			total += height(i)
		}
		for i := lo; i < hi; i++ {
			free[i-lo] = uint32((height(i)<<weightBits + total/2) / total)
		}
		f.taps[j], free = taps{int(lo), free[:hi-lo]}, free[hi-lo:]
	}
}

// applyGrey filters a row, without rounding.
func (f *filter) applyGrey(dst []uint32, row []byte) {
	for j, t := range f.taps {
		var sum uint32
		for i, v := range row[t.first:][:len(t.weights)] {
			sum += t.weights[i] * uint32(v)
		}
		dst[j] = sum
	}
}

// applyColour is applyGrey for red, green and blue. The sums of green and blue fit
// the halves of one word, and red's is what the sum of whole pixels has beyond them.
func (f *filter) applyColour(dst []uint32, row []pixel) {
	for j, t := range f.taps {
		var all, outer pixel
		for i, p := range row[t.first:][:len(t.weights)] {
			w := pixel(t.weights[i])
			all += w * p
			outer += w * (p & rgb(0, 0xff, 0xff))
		}
		sums := dst[3*j : 3*j+3]
		sums[0], sums[1], sums[2] = uint32((all-outer)>>16), uint32(outer), uint32(outer>>32)
	}
}

// grow returns a slice of length n with any contents, in s's memory if it fits.
func grow[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	return s[:n]
}
