// Package simdtest helps to test code that runs on package simd's kernels: on
// every tier, with operands between guard pages.
package simdtest

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"testing"
	"unsafe"

	"github.com/quern/quern/internal/simd"
)

// On runs f on the named tier.
func On(tb testing.TB, tier string, f func()) {
	tb.Helper()
	use := func(name string) {
		if err := simd.Use(name); err != nil {
			tb.Fatal(err)
		}
	}
	defer use(simd.Tier())
	use(tier)
	f()
}

// Tiers names the tiers to test: the one that QUERN_ISA chose, or all that this CPU has.
func Tiers() []string {
	if name := os.Getenv("QUERN_ISA"); name != "" {
		return []string{name}
	}
	return simd.Tiers()
}

// EachTier runs f as a subtest on each of Tiers.
func EachTier(t *testing.T, f func(t *testing.T)) {
	t.Helper()
	for _, tier := range Tiers() {
		t.Run(tier, func(t *testing.T) { On(t, tier, func() { f(t) }) })
	}
}

// Compare reports the first element of got that is further from want than tol
// times want's largest finite magnitude, or than tol itself if that is more.
// NaNs and infinities must match.
func Compare[F float32 | float64](got []float32, want []F, tol float64) error {
	if len(got) != len(want) {
		return fmt.Errorf("got %d elements, want %d", len(got), len(want))
	}
	scale := 1.0
	for _, w := range want {
		if size := math.Abs(float64(w)); size > scale && !math.IsInf(size, 0) {
			scale = size
		}
	}
	for i := range got {
		g, w := float64(got[i]), float64(want[i])
		if same := g == w || math.Abs(g-w) <= tol*scale || math.IsNaN(g) && math.IsNaN(w); !same {
			return fmt.Errorf("element %d of %d is %g, want %g ± %.2g", i, len(got), got[i], w, tol*scale)
		}
	}
	return nil
}

// Identical reports whether a and b have the same bits.
func Identical(a, b []float32) bool { return bytes.Equal(raw(a), raw(b)) }

func raw(s []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), 4*len(s))
}

// Panic returns what f panics with, or nil.
func Panic(f func()) (p any) {
	defer func() { p = recover() }()
	f()
	return nil
}

// Allocs returns how many allocations a warm call of f makes. Go counts those of the whole
// process, and its runtime makes some as it starts threads and collections. Those only ever
// add to the count, so this is the least of several.
func Allocs(f func()) int {
	least := testing.AllocsPerRun(1, f)
	for try := 0; least > 0 && try < 10; try++ {
		least = min(least, testing.AllocsPerRun(1, f))
	}
	return int(least)
}

// EachVariant is EachTier, with and without any instruction for dot products of bytes.
func EachVariant(t *testing.T, f func(t *testing.T)) {
	t.Helper()
	EachTier(t, func(t *testing.T) {
		if simd.HasDot() && simd.Tier() != "generic" {
			t.Run("dot", f)
			simd.UseDot(false)
			defer simd.UseDot(true)
		}
		f(t)
	})
}
