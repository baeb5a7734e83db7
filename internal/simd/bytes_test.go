package simd_test

import (
	"slices"

	"github.com/quern/quern/internal/simd"
)

// eitherVariant may do without the tier's dot product, until the result is called.
func (d *draw) eitherVariant() (restore func()) {
	had := simd.HasDot() && simd.Tier() != "generic"
	simd.UseDot(d.flip() && had)
	return func() { simd.UseDot(had) }
}

// weights returns n signed bytes, in pairs that are often at the limit.
func (d *draw) weights(n int) []int8 {
	w := make([]int8, n+n%2)
	for pair := range slices.Chunk(w, 2) {
		for pair[0], pair[1] = int8(d.Uint32()), int8(d.Uint32()); !simd.FitPairs(pair[0], pair[1]); {
			pair[1] -= pair[1] / max(pair[1], -max(pair[1], -127))
		}
	}
	return w[:n]
}

// words returns an operand of bytes, of which many are the largest.
func (d *draw) words(n int) []float32 {
	s := d.out(n)
	for i := range simd.Bytes[uint8](s) {
		simd.Bytes[uint8](s)[i] = uint8(min(d.IntN(400), 255))
	}
	return s
}

// requantize returns a scale and a shift for n columns, with column c at at(c) of so many.
func (d *draw) requantize(n, size int, at func(int) int) (q simd.Requantize, clamp simd.Bounds) {
	q.Scale, q.Shift = d.memory.Floats(size), d.memory.Floats(size)
	for c := range n {
		q.Scale[at(c)], q.Shift[at(c)] = []float32{1.0 / 256, d.Float32() / 300}[d.IntN(2)], float32(d.IntN(512))/2
	}
	return q, simd.Bounds{On: d.flip(), Lo: 20, Hi: 200.5}
}

func byteProduct(d *draw, m, n, k int) {
	defer d.eitherVariant()()
	p := simd.Product{Format: simd.Int8, M: m, N: n, K: k, StepA: 1, Rows: d.offsets(m, 50), Taps: d.offsets(d.between(1, 3), 50)}
	narrow, words := d.IntN(4) > 0, n
	if narrow {
		words = (n + 3) / 4
		p.N = 4 * words
	}
	p.Requantize, p.Clamp = d.requantize(p.N, simd.Padded(p.N), func(c int) int { return c })
	p.Narrow, p.AddScale, p.LDC, p.PanelRows = narrow, d.Float32(), d.stride(words), len(p.Taps)*k
	p.A, p.C = d.words(slices.Max(p.Rows)+slices.Max(p.Taps)+k), d.out(span(m, words, p.LDC))
	if d.flip() {
		if p.Add = d.words(len(p.C)); !narrow {
			copy(p.Add, noise)
		}
		p.C = d.over(p.Add)
	}
	b := make([]float32, p.PanelRows*p.N)
	copy(simd.Bytes[int8](b), d.weights(4*len(b)))
	p.B = d.memory.Floats(p.PanelRows * simd.Padded(p.N))
	for j := 0; j < p.N; j += simd.Panel() {
		cols := min(simd.Panel(), p.N-j)
		simd.CopyRows(p.B[j*p.PanelRows:], simd.Padded(cols), b[j:], p.N, p.PanelRows, cols)
	}
	p.Run()
}

func weighBytes(d *draw, n int) {
	defer d.eitherVariant()()
	s, size := stencil(d, n)
	s.X, s.Y = d.words(len(s.X)), d.out(size)
	ldw := 4 * simd.Padded(n)
	w := d.memory.Floats(len(s.Taps) * ldw)
	clear(w)
	for i, v := range d.weights(4 * n * len(s.Taps)) {
		simd.Bytes[int8](w)[4*(i/(4*n)*ldw+simd.Spread(i%(4*n)))+i%4] = v
	}
	q, clamp := d.requantize(4*n, ldw, simd.Spread)
	s.WeighBytes(w, ldw, q, clamp)
}
