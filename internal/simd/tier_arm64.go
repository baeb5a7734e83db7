//go:build !purego

package simd

// The assembly fills this in.
var neonCode [kernelCount]uintptr

// Go itself needs NEON on arm64, so there is nothing to detect.
func nativeTiers() []*tier {
	return []*tier{{name: "neon", code: &neonCode, tiles: neonTiles, depth: 384, deep: 384}}
}
