//go:build (amd64 || arm64) && !purego

package simd

import "unsafe"

// call jumps to a kernel. Calling it through a func value instead would move
// args, and every slice it points into, to the heap.
//
//go:noescape
func call(entry uintptr, args unsafe.Pointer)
