//go:build !unix

package simdtest

import "testing"

// guarded has no guard pages here, which leaves the canaries.
func guarded(_ testing.TB, size int) []float32 { return make([]float32, size/4) }
