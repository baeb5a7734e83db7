//go:build !purego

package simd

// The assembly fills this in.
var neonCode [kernelCount]uintptr

// Go itself needs NEON on arm64, so there is nothing to detect.
func nativeTiers() []*tier {
	return []*tier{{name: "neon", code: &neonCode, lanes: 4, rows: [4]int{8, 8, 8, 6}, vectors: 4, depth: 384, deep: 384, square: 4}}
}
