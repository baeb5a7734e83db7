package simd_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/internal/simd/simdtest"
)

// checkPow holds Pow to so many units in the last place, and to the sign of a zero.
func checkPow(t *testing.T, a, b []float32, limit float64) {
	simdtest.EachTier(t, func(t *testing.T) {
		y, worst := make([]float32, len(a)), 0.0
		simd.Pow(y, a, b)
		for i, got := range y {
			want := math.Pow(float64(a[i]), float64(b[i]))
			_, exponent := math.Frexp(want)
			ulps := math.Abs(float64(got)-want) / math.Ldexp(1, exponent-24)
			switch {
			case math.IsNaN(want) && math.IsNaN(float64(got)):
			case math.Signbit(want) != math.Signbit(float64(got)):
				t.Fatalf("Pow(%g, %g) = %g, want the sign of %g", a[i], b[i], got, want)
			case got == float32(want), got == 0 && math.Abs(want) < 0x1p-125:
			case want != 0 && ulps <= limit:
				worst = max(worst, ulps)
			default:
				t.Fatalf("Pow(%g, %g) = %g, want %g", a[i], b[i], got, want)
			}
		}
		t.Logf("within %.2f units in the last place", max(worst, 0.5))
	})
}

func TestPowSpecialCases(t *testing.T) {
	var special, a, b []float32
	for _, x := range []float32{
		0, math.SmallestNonzeroFloat32, 0x1p-126, 0.5, 1 - 0x1p-24, 1, 1 + 0x1p-23, 1.5, 2, 3, 127, 128,
		1<<23 - 0.5, 1<<23 - 1, 1 << 23, 1<<23 + 1, 1<<24 - 1, 1<<24 + 2, 1e30, math.MaxFloat32, inf, nan,
	} {
		special = append(special, x, -x)
	}
	for _, x := range special {
		a, b = append(a, slices.Repeat([]float32{x}, len(special))...), append(b, special...)
	}
	checkPow(t, a, b, 1)
}

// ONNX import casts powers of constants to integers, so 10² must not be 99.99999.
func TestPowOfWholeNumbersIsExact(t *testing.T) {
	var a, b []float32
	for x := 2; x <= 4096; x++ {
		for n, y := 1, x; y <= 1<<24; n, y = n+1, y*min(x, 1<<24/y+1) {
			a, b = append(a, float32(x), -float32(x), float32(x*x)), append(b, float32(n), float32(n), float32(n)/2)
		}
	}
	checkPow(t, a, b, 0)
}

// The exponents are chosen to spread the results over the whole range.
func TestPowAccuracy(t *testing.T) {
	points := 100_000
	if testing.Short() {
		points = 4000
	}
	var a, b []float32
	rng := rand.New(rand.NewPCG(1, 1))
	for range points {
		for _, x := range []float32{math.Float32frombits(rng.Uint32N(0x7f800000)), 0.5 + 1.5*rng.Float32()} {
			a, b = append(a, x), append(b, float32((176*rng.Float64()-88)/math.Log(float64(x))))
		}
	}
	checkPow(t, a, b, 4)
}
