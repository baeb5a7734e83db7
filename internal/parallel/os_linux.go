package parallel

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// adviseHuge asks for huge pages, which spare strided passes their TLB misses.
func adviseHuge(buf []float32) {
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(&buf[0])), 4*len(buf))
	skip := -uintptr(unsafe.Pointer(&buf[0])) % uintptr(os.Getpagesize())
	_ = unix.Madvise(bytes[skip:], unix.MADV_HUGEPAGE) // only advice
}

// yieldCore lets another thread on this core run.
func yieldCore() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
