package nearest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSorterAgreesWithTop(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for name, draw := range map[string]func() float32{
		"spread": func() float32 { return float32(rng.NormFloat64()) },
		"ties":   func() float32 { return float32(rng.IntN(4) - 2) },
		"equal":  func() float32 { return 3 },
		"tiny":   func() float32 { return float32(rng.IntN(9)) * 1e-44 },
		"outliers": func() float32 {
			return []float32{-3e38, 3e38, float32(math.Inf(-1)), rng.Float32(), rng.Float32()}[rng.IntN(5)]
		},
	} {
		for _, n := range []int{1, 2, 700} {
			s, values := NewSorter(n), make([]float32, n)
			for _, k := range []int{1, 30, n, n + 1} {
				for i := range values {
					values[i] = draw()
				}
				if !slices.Equal(s.Top(values, k), Top(values, k)) {
					t.Errorf("%s: the %d best of %d differ", name, k, n)
				}
			}
		}
	}
}
