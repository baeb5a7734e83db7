package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// packWidth is how many columns are packed at a time: whole panels on every tier.
const packWidth = 64

// packing packs b in bands that follow its order in memory.
type packing struct {
	b          Matrix
	dst        []float32
	rows, cols int
	narrow     bool      // in 16 bits
	weights    []float32 // of those terms, or nil
	before     *Prologue // and firstCol, as in gemm
	firstCol   int
}

const packHeight = 16

// byRows reports whether bands run across b. Otherwise they are whole panels, as a scale needs.
func (p *packing) byRows() bool { return p.b.ColStride == 1 && !p.narrow && p.before == nil }

func (p *packing) bands() int {
	if p.byRows() {
		return ints.CeilDiv(p.rows, packHeight)
	}
	return ints.CeilDiv(p.cols, packWidth)
}

func (p *packing) Do(band int, s *parallel.Scratch) {
	if p.byRows() {
		p.part(band*packHeight, min((band+1)*packHeight, p.rows), 0, p.cols)
	} else {
		p.columns(s, band*packWidth, min((band+1)*packWidth, p.cols))
	}
}

func (p *packing) all(s *parallel.Scratch) { p.columns(s, 0, p.cols) }

func (p *packing) columns(s *parallel.Scratch, left, right int) {
	if !p.narrow && p.before == nil {
		p.part(0, p.rows, left, right)
		return
	}
	for j := left; j < right; j += simd.Panel() {
		mark, b, cols := s.Mark(), p.b.from(0, j), min(simd.Panel(), right-j)
		if p.before != nil {
			floats := s.Floats(p.rows * cols)
			if !p.narrow && cols == simd.Padded(cols) {
				floats = p.dst[j*p.rows:][:len(floats)] // which is the panel
			}
			norm := p.before.repeated(s, p.firstCol+j, cols)
			norm.copy(floats, b.Data, b.RowStride)
			b = Matrix{floats, cols, 1}
		}
		if p.narrow {
			narrowPanel(s, p.dst[j*narrowRows(p.rows):], b, p.rows, cols, p.weights)
		} else if cols < simd.Padded(cols) {
			pack(p.dst[j*p.rows:], b, p.rows, cols)
		}
		s.Release(mark)
	}
}

func (p *packing) part(top, bottom, left, right int) {
	if p.b.ColStride == 1 {
		panels := (right - left) / simd.Panel()
		if panels > 0 {
			simd.PackRows(p.dst[left*p.rows+top*simd.Panel():], p.rows*simd.Panel(), p.b.from(top, left).Data, p.b.RowStride, bottom-top, panels)
		}
		left += panels * simd.Panel()
	}
	for j := left; j < right; j += simd.Panel() {
		n := min(simd.Panel(), right-j)
		width := simd.Padded(n)
		dst := p.dst[j*p.rows:][top*width : bottom*width]
		if n < width {
			clear(dst) // stale denormals in the spare lanes would be slow
		}
		p.b.from(top, j).copyTo(dst, width, bottom-top, n)
	}
}

// pack lays b out in panels, as simd.Product reads them.
func pack(dst []float32, b Matrix, rows, cols int) {
	p := packing{b: b, dst: dst, rows: rows, cols: cols}
	p.part(0, rows, 0, cols)
}
