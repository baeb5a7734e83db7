//go:build !purego

package simd

import "golang.org/x/sys/cpu"

// The assembly fills this in.
var neonCode [kernelCount]uintptr

// Go itself needs NEON on arm64.
func nativeTiers() []*tier {
	return []*tier{{name: "neon", code: &neonCode, tiles: neonTiles, depth: 384, deep: 384, dot: cpu.ARM64.HasASIMDDP}}
}
