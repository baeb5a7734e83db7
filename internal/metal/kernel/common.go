package kernel

import (
	"math"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// Clamp limits results to [Lo, Hi] when On, letting NaN through.
type Clamp = simd.Bounds

// An Epilogue finishes a result as it is stored: clamp(result + Bias + Add).
type Epilogue = simd.Finish

// ReLU is the Clamp that zeroes negative results.
var ReLU = Clamp{On: true, Hi: float32(math.Inf(1))}

// line is the floats in a cache line. Adding it to a stride that is a large
// power of two stops the rows from competing for one cache set.
const line = parallel.Line

// passDepth returns the terms in each of the nearly equal passes that make a long
// sum, at most so deep. It is a multiple of four, as the kernel's main loop takes them.
func passDepth(terms, most int) int {
	return (ints.CeilDiv(terms, ints.CeilDiv(terms, most)) + 3) &^ 3
}

// from slices an operand that may be absent.
func from(s []float32, at int) []float32 {
	if s == nil {
		return nil
	}
	return s[at:]
}

// repeat fills s with copies of its first n floats.
func repeat(s []float32, n int) {
	for ; n < len(s); n *= 2 {
		copy(s[n:], s[:n])
	}
}

// shifted moves ep to the part of the output that starts at an offset and column.
func shifted(ep Epilogue, at, col int) Epilogue {
	return Epilogue{Bias: from(ep.Bias, col), Add: from(ep.Add, at), Clamp: ep.Clamp}
}

// adding returns the Epilogue that, if asked, adds a result to what dst holds.
func adding(dst []float32, add bool) Epilogue {
	if add {
		return Epilogue{Add: dst}
	}
	return Epilogue{}
}

// staged returns ep for one of several passes that add up in out.
func staged(ep Epilogue, out []float32, first, last bool) Epilogue {
	if !first {
		ep.Bias, ep.Add = nil, out
	}
	ep.Clamp.On = ep.Clamp.On && last
	return ep
}

// finish stores sums, which it may overwrite, in dst.
func finish(dst, sums []float32, ep Epilogue) {
	n := len(sums)
	if ep.Bias != nil {
		simd.Add(sums, sums, ep.Bias[:n])
	}
	if ep.Add != nil {
		simd.Add(sums, sums, ep.Add[:n])
	}
	if ep.Clamp.On {
		simd.Clamp(dst[:n], sums, ep.Clamp.Lo, ep.Clamp.Hi)
	} else {
		copy(dst[:n], sums)
	}
}
