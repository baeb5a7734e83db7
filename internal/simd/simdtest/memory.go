package simdtest

import (
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"testing"
)

// Memory gives out slices that each lie between two inaccessible pages. A slice
// can touch only one of them, so canaries stand on its other side.
type Memory struct {
	// Offset is the distance in floats from the lower page to a slice, or
	// AtEnd for a slice that ends at the upper page.
	Offset int

	tb    testing.TB
	slots []slot
	used  int
}

// AtEnd is the Offset at which reading past the end of a slice faults.
const AtEnd = -1

type slot struct {
	pages  []float32
	lo, hi int
}

// A canary is a NaN, so that reading one shows too.
var canaries = slices.Repeat([]float32{math.Float32frombits(0x7fc0beef)}, 128)

// NewMemory returns a Memory that lasts as long as the test.
func NewMemory(tb testing.TB) *Memory { return &Memory{Offset: AtEnd, tb: tb} }

// Floats returns n NaNs, valid until the Run that called it returns.
func (m *Memory) Floats(n int) []float32 {
	if m.used == len(m.slots) {
		m.slots = append(m.slots, slot{})
	}
	s := &m.slots[m.used]
	m.used++
	if need := n + max(m.Offset, 0) + len(canaries); len(s.pages) < need {
		page := os.Getpagesize()
		s.pages = guarded(m.tb, (2*4*need/page+1)*page)
	}
	if s.lo = m.Offset; s.lo == AtEnd {
		s.lo = len(s.pages) - n
	}
	s.hi = s.lo + n
	for at := max(s.lo-len(canaries), 0); at < min(s.hi+len(canaries), len(s.pages)); {
		at += copy(s.pages[at:], canaries)
	}
	return s.pages[s.lo:s.hi:s.hi]
}

// Copy returns a guarded copy of x, or nil for nil.
func (m *Memory) Copy(x []float32) []float32 {
	if x == nil {
		return nil
	}
	return append(m.Floats(len(x))[:0], x...)
}

// Run calls f, and reports a panic, a fault or a write beside one of the slices that f took.
func (m *Memory) Run(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		m.used = 0
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	if err := f(); err != nil {
		return err
	}
	for i, s := range m.slots[:m.used] {
		before, after := s.pages[max(s.lo-len(canaries), 0):s.lo], s.pages[s.hi:min(s.hi+len(canaries), len(s.pages))]
		if !Identical(before, canaries[:len(before)]) || !Identical(after, canaries[:len(after)]) {
			return fmt.Errorf("a write outside operand %d", i)
		}
	}
	return nil
}
