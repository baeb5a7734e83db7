package optim

import (
	"fmt"
	"math"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// ClipNorm scales the gradients, taken as one vector, down to a Euclidean norm
// of at most limit. It returns the norm that they had. If that is not finite, no
// scale can mend them and they are left as they are.
func ClipNorm(params []*autograd.Param, limit float64) float64 {
	checkLimit(limit)
	var r parallel.Runner
	spans := split(nil, params, &r)
	grad := func(i int) []float32 { return params[spans[i].param].Grad.Data()[spans[i].lo:spans[i].hi] }

	squares := make([]float64, len(spans))
	parallel.Each(&r, len(spans), func(i int) { squares[i] = sumSquares(grad(i)) })
	total := 0.0
	for _, s := range squares {
		total += s
	}
	norm := math.Sqrt(total)
	if scale := limit / (norm + 1e-6); scale < 1 && !math.IsInf(norm, 0) {
		parallel.Each(&r, len(spans), func(i int) { simd.Affine(grad(i), grad(i), float32(scale), 0) })
	}
	return norm
}

// sumSquares falls back on float64 for an exploding gradient, whose square
// overflows just when clipping is most needed.
func sumSquares(g []float32) float64 {
	sum := float64(simd.Dot(g, g))
	if math.IsInf(sum, 0) {
		sum = 0
		for _, v := range g {
			sum += float64(v) * float64(v)
		}
	}
	return sum
}

// ClipValue clamps each element of the gradients to [-limit, limit].
func ClipValue(params []*autograd.Param, limit float64) {
	checkLimit(limit)
	for _, p := range params {
		if active(p) {
			g := p.Grad.Data()
			simd.Clamp(g, g, float32(-limit), float32(limit))
		}
	}
}

func checkLimit(limit float64) {
	if !(limit > 0) {
		panic(fmt.Sprintf("optim: cannot clip gradients to %v, want a limit above 0", limit))
	}
}
