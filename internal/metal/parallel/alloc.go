package parallel

import (
	"runtime/debug"
	"runtime/metrics"
	"unsafe"

	"github.com/quern/quern/internal/metal/ints"
)

// Line is the number of floats in a cache line.
const Line = 16

const hugePage = 1 << 19 // floats in a 2 MiB page

// Alloc returns n zeros that start on a cache line, in huge pages if n is large
// and the system has them.
func Alloc(n int) []float32 {
	buf := aligned(make([]float32, n+Line-1), Line)[:n:n]
	if pages := aligned(buf, hugePage); len(pages) >= hugePage {
		makeHuge(pages[:len(pages)/hugePage*hugePage])
	}
	return buf
}

// aligned returns buf from its first address that is a multiple of so many floats.
func aligned(buf []float32, floats uintptr) []float32 {
	skip := -uintptr(unsafe.Pointer(unsafe.SliceData(buf))) / 4 % floats
	return buf[min(int(skip), len(buf)):]
}

// WholeLines rounds a number of floats up to whole cache lines.
func WholeLines(n int) int { return ints.CeilDiv(n, Line) * Line }

// OnLine reports whether buf starts on a cache line.
func OnLine(buf []float32) bool { return len(aligned(buf, Line)) == len(buf) }

// Reclaim gives garbage back to the system while a model of n floats is made, of which it
// holds so many by now. Left to itself, the collector would run during the load, find both the new
// model and those it replaces alive, and let the heap grow to twice their sum. A heap with
// little else has no such model, and a much larger one hides that growth and is costly to collect.
func Reclaim(held, n int) {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	if others := float64(heap[0].Value.Uint64()/4) - float64(held); n >= 8*hugePage && others > float64(n)/2 && others < 8*float64(n) {
		debug.FreeOSMemory()
	}
}
