package strided

import "slices"

// maxAxes bounds the axes of a loop. Axes of size 1 do not count, so an array
// that exceeds it would not fit in memory.
const maxAxes = 40

// An axis is one level of a loop over up to three arrays.
type axis struct {
	n      int
	stride [3]int
}

// A loop is a nest of axes, outermost first. It holds no pointers, so that
// building one allocates nothing.
type loop struct {
	axes [maxAxes]axis
	rank int
}

// broadcastStride returns the stride that an array has along axis i of a shape of the
// given rank to which it is broadcast.
func broadcastStride(shape, strides []int, i, rank int) int {
	if i -= rank - len(shape); i >= 0 && shape[i] != 1 {
		return strides[i]
	}
	return 0
}

// add inserts an axis, keeping the loop in the memory order of the first array.
func (l *loop) add(n int, stride [3]int) {
	if n == 1 {
		return
	}
	i := l.rank
	for ; i > 0 && l.axes[i-1].stride[0] < stride[0]; i-- {
		l.axes[i] = l.axes[i-1]
	}
	l.axes[i] = axis{n, stride}
	l.rank++
}

// merge joins neighbouring axes that every array steps through as one.
func (l *loop) merge() {
	n := 0
	for _, a := range l.axes[:l.rank] {
		if n > 0 && l.axes[n-1].stride == [3]int{a.n * a.stride[0], a.n * a.stride[1], a.n * a.stride[2]} {
			n--
			a.n *= l.axes[n].n
		}
		l.axes[n] = a
		n++
	}
	l.rank = n
}

// take removes and returns axis i, or an axis of size 1 if i is negative.
func (l *loop) take(i int) axis {
	if i < 0 {
		return axis{1, [3]int{1, 1, 1}}
	}
	a := l.axes[i]
	copy(l.axes[i:], l.axes[i+1:l.rank])
	l.rank--
	return a
}

// len returns the number of iterations.
func (l *loop) len() int {
	n := 1
	for _, a := range l.axes[:l.rank] {
		n *= a.n
	}
	return n
}

// offsets returns each array's position at iteration i.
func (l *loop) offsets(i int) (at [3]int) {
	for _, a := range slices.Backward(l.axes[:l.rank]) {
		for k, s := range a.stride {
			at[k] += i % a.n * s
		}
		i /= a.n
	}
	return at
}
