package parallel

import "unsafe"

// Line is the number of floats in a cache line.
const Line = 16

const hugePage = 1 << 19 // floats in a 2 MiB page

// Alloc returns n zeros that start on a cache line, in huge pages if n is large
// and the system has them.
func Alloc(n int) []float32 {
	buf := make([]float32, n+Line-1)
	skip := int(-uintptr(unsafe.Pointer(&buf[0])) / 4 % Line)
	buf = buf[skip : skip+n : skip+n]
	if n >= hugePage {
		adviseHuge(buf)
	}
	return buf
}

// Scratch is one thread's stack of temporary memory. It grows to the most that
// was ever in use and then allocates no more.
type Scratch struct {
	floats []float32
	ints   []int
	top    Mark
}

// A Mark is a height of a Scratch.
type Mark struct{ floats, ints int }

// Mark returns the present height, for Release.
func (s *Scratch) Mark() Mark { return s.top }

// Release frees what was taken since m. A loop does so after each iteration.
func (s *Scratch) Release(m Mark) { s.top = m }

// Floats takes n uninitialised floats that start on a cache line.
func (s *Scratch) Floats(n int) []float32 {
	at := s.top.floats
	s.top.floats += (n + Line - 1) / Line * Line
	if s.top.floats > len(s.floats) {
		s.floats = Alloc(s.top.floats + s.top.floats/4) // earlier slices keep the old array
	}
	return s.floats[at : at+n : at+n]
}

// Ints takes n uninitialised ints.
func (s *Scratch) Ints(n int) []int {
	at := s.top.ints
	s.top.ints += n
	if s.top.ints > len(s.ints) {
		s.ints = make([]int, 2*s.top.ints)
	}
	return s.ints[at : at+n : at+n]
}

func (s *Scratch) do(job doer, i int) {
	defer s.Release(s.Mark())
	job.Do(i, s)
}
