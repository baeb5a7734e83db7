package kernel

import (
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// merging returns how many neighbouring groups to treat as one, whose weights are
// zero between them. Groups that fill only part of a vector then take no more
// multiply-adds, and have enough channels for Winograd. The price is that those
// zeros carry a NaN or infinity in one group to the others, as NaN.
func (s *ConvShape) merging() int {
	widest := max(s.In, s.Out) / s.Groups
	if widest == 1 {
		return 1 // depthwise
	}
	m := max(simd.Lanes()/widest, 1)
	for s.Groups%m != 0 {
		m--
	}
	return m
}

// merged returns the OIHW filter w for the merged groups.
func (s *ConvShape) merged(r *parallel.Runner, w []float32) []float32 {
	m := s.merging()
	if m == 1 {
		return w
	}
	rows, cols := s.Out/s.Groups, s.In/s.Groups*s.KH*s.KW
	wide := r.Floats(s.Out * m * cols)
	clear(wide)
	for g := range s.Groups {
		simd.CopyRows(wide[(g*rows*m+g%m)*cols:], m*cols, w[g*rows*cols:], cols, rows, cols)
	}
	return wide
}

// unmerge is the reverse of merged.
func (s *ConvShape) unmerge(w, wide []float32) {
	m, rows, cols := s.merging(), s.Out/s.Groups, s.In/s.Groups*s.KH*s.KW
	for g := range s.Groups {
		simd.CopyRows(w[g*rows*cols:], cols, wide[(g*rows*m+g%m)*cols:], m*cols, rows, cols)
	}
}
