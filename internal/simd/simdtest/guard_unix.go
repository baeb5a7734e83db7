//go:build unix

package simdtest

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// guarded maps size bytes between two inaccessible pages.
func guarded(tb testing.TB, size int) []float32 {
	page := os.Getpagesize()
	all, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := unix.Munmap(all); err != nil {
			tb.Error(err)
		}
	})
	if err := unix.Mprotect(all[page:][:size], unix.PROT_READ|unix.PROT_WRITE); err != nil {
		tb.Fatal(err)
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(&all[page])), size/4)
}
