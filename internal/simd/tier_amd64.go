//go:build !purego

package simd

import "golang.org/x/sys/cpu"

// The assembly fills these in.
var avx512Code, avx2Code [kernelCount]uintptr

func nativeTiers() []*tier {
	avx512 := &tier{name: "avx512", code: &avx512Code, lanes: 16, rows: [4]int{8, 8, 8, 6}, vectors: 4, depth: 384, deep: 1024, square: 8}
	avx2 := &tier{name: "avx2", code: &avx2Code, lanes: 8, rows: [4]int{8, 6}, vectors: 2, depth: 384, deep: 384, square: 8}
	switch x := &cpu.X86; {
	case !x.HasAVX2 || !x.HasFMA:
		return nil
	case x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512VL:
		return []*tier{avx512, avx2}
	}
	return []*tier{avx2}
}
