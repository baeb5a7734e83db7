// Package simd holds Quern's micro-kernels, on four tiers: avx512, avx2 (with
// FMA), neon and generic. The first three are assembly that the program in gen
// writes from one description; generic is each kernel's Go twin, which stands
// beside its contract here.
//
// Every function runs on the calling goroutine, allocates nothing, and panics
// rather than touch memory outside its slices. Go cannot preempt assembly, so
// long work is split into calls of some tens of microseconds. NaN propagates
// alike on every tier; rounding may differ between tiers.
package simd

//go:generate go run -C gen . ..
