//go:build !(amd64 || arm64) || purego

package simd

import "unsafe"

func nativeTiers() []*tier { return nil }

func call(uintptr, unsafe.Pointer) { panic("simd: this build has no assembly") }
