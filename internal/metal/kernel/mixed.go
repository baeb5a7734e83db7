package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A Precision says how exact a product has to be.
type Precision int

const (
	// Float32 products multiply floats.
	Float32 Precision = iota
	// Mixed products narrow their operands to simd.Int16 on the way, wherever that is faster.
	Mixed
)

// narrows reports whether an m×k by k×n product is to be in 16 bits. An m of 0 is any
// number of rows against a right operand that is narrowed only once.
func (p Precision) narrows(m, n, k int) bool {
	if simd.NarrowsFast(k) {
		return p.pays(m, n, k, 6+96/float64(k))
	}
	return p.pays(m, n, k, 10+288/float64(k))
}

// narrowsColumns is narrows for a transposed left operand, whose lengths take no sums across a vector.
func (p Precision) narrowsColumns(m, n, k int) bool { return p.pays(m, n, k, 6) }

// pays adds up shares of the time in floats: the sums, scaling them, and narrowing each
// operand. An element of the left one takes as long as so many multiply-adds.
func (p Precision) pays(m, n, k int, left float64) bool {
	if p != Mixed || !simd.FastInt16() || n < simd.Lanes() || k == 0 {
		return false
	}
	share := 0.5 + 3.2/float64(k) + left/float64(n)
	if m > 0 {
		share += 8 / float64(m)
	}
	return share < 0.88
}

// A balance multiplies each term of the left operand by the length of the right one's row,
// and divides that row by it. Neither operand's rounding then depends on how the size of a
// term is shared between them, as when a large channel meets small weights.
type balance struct{ left, right []float32 }

func (b balance) from(term int) balance { return balance{from(b.left, term), from(b.right, term)} }

// complete makes b of the lengths in left. Any positive numbers give the right product.
func (b balance) complete() {
	simd.Clamp(b.left, b.left, 0, 0x1p120)
	simd.Fill(b.right, 1)
	simd.Div(b.right, b.right, b.left)
}

// measure sets lengths to those of m's rows, each of so many columns, times simd.Gain.
func measure(r *parallel.Runner, lengths []float32, m Matrix, cols int) {
	unit := packWidth
	if m.ColStride == 1 {
		unit = 4 // as many as the kernel takes side by side
	}
	parts := Parts(r, len(lengths)*cols, ints.CeilDiv(len(lengths), unit))
	parallel.For(r, parts, measuringRows{m, lengths, cols, parts, unit})
}

type measuringRows struct {
	Matrix
	lengths           []float32
	cols, parts, unit int
}

func (m *measuringRows) Do(part int, _ *parallel.Scratch) {
	lo, hi := spanOf(part, m.parts, len(m.lengths), m.unit)
	if src, transposed := m.from(lo, 0).source(hi-lo, m.cols, nil); transposed {
		src.ColumnLengths(m.lengths[lo:hi])
	} else {
		src.RowLengths(m.lengths[lo:hi])
	}
}

// dense reports whether a's rows or its columns are runs of memory.
func (a Matrix) dense() bool { return a.ColStride == 1 || a.RowStride == 1 }

// source returns the dense a's first rows×cols, or else their transpose.
func (a Matrix) source(rows, cols int, weights []float32) (src simd.Source, transposed bool) {
	if a.ColStride == 1 {
		return simd.Source{Data: a.Data, Height: rows, Width: cols, Stride: a.RowStride, Weights: weights}, false
	}
	return simd.Source{Data: a.Data, Height: cols, Width: rows, Stride: a.ColStride, Weights: weights}, true
}

// narrowRows returns the rows of a panel that has so many terms in 16 bits, and their scales.
func narrowRows(terms int) int { return simd.Pairs(terms) + 1 }

// narrowPanel packs the dense b's first terms×cols, at most a panel, in 16 bits.
func narrowPanel(s *parallel.Scratch, dst []float32, b Matrix, terms, cols int, weights []float32) {
	src, transposed := b.source(terms, cols, weights)
	if !transposed {
		src.NarrowColumns(dst, simd.Padded(cols))
		return
	}
	defer s.Release(s.Mark())
	stride := rowStride(&src)
	words := s.Floats(cols * stride)
	src.NarrowRows(words, stride)
	pack(dst, Matrix{words, 1, stride}, narrowRows(terms), cols)
}

// rowStride returns how far apart to put src's narrowed rows.
func rowStride(src *simd.Source) int { return ints.CeilDiv(src.RowRoom(), line)*line | line }

// narrowLeft makes the dense a's first p.M×terms p's left operand, in 16 bits.
func narrowLeft(s *parallel.Scratch, p *simd.Product, a Matrix, terms int, weights []float32) {
	src, transposed := a.source(p.M, terms, weights)
	if !transposed {
		narrowGathered(s, p, &src)
		return
	}
	// The kernel follows any rows, so the operand stays transposed, in panels that suit the cache.
	size := narrowRows(terms) * packWidth
	p.Format, p.K, p.StepA = simd.Int16, simd.Pairs(terms), packWidth
	p.A, p.Rows = s.Floats(ints.CeilDiv(p.M, packWidth)*size), s.Ints(p.M)
	for i := range p.Rows {
		p.Rows[i] = i/packWidth*size + i%packWidth
	}
	for i := 0; i < p.M; i += packWidth {
		src.Data, src.Width = a.Data[i:], min(packWidth, p.M-i)
		src.NarrowColumns(p.A[p.Rows[i]:], packWidth)
	}
}

// narrowGathered makes src's rows p's left operand, in 16 bits.
func narrowGathered(s *parallel.Scratch, p *simd.Product, src *simd.Source) {
	p.Format, p.M, p.K = simd.Int16, src.Height, simd.Pairs(max(len(src.Taps), 1)*src.Width)
	p.Rows, p.Taps, p.LDA, p.StepA = nil, nil, rowStride(src), 1
	p.A = s.Floats(p.M * p.LDA)
	src.NarrowRows(p.A, p.LDA)
}
