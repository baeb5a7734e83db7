package simd_test

import (
	"slices"

	"github.com/quern/quern/internal/simd"
)

// A kernelCase calls one kernel with n elements along the axis that it puts in
// vectors. It leaves every other choice to the draw.
type kernelCase struct {
	name   string
	tol    float64
	least  int // smallest n
	weight int // share of the rounds, by how many choices there are
	run    func(d *draw, n int)
}

const (
	identical = -1 // in every bit, as integers must be
	exact     = 0
	rounded   = 5e-7                      // a few roundings apart
	summed    = 1e-5                      // in another order
	oneLevel  = 1.1 / simd.MaxLength * 20 // of 16 bits, when a line of 400 is scaled to that length
)

// coarse is binary on whole numbers, which are often equal.
func coarse(f func(dst, a, b []float32)) func(*draw, int) {
	return func(d *draw, n int) {
		a, b := d.in(n), d.in(n)
		simd.RoundEven(a, a)
		simd.RoundEven(b, b)
		f(d.over(a), a, b)
	}
}

var cases = []kernelCase{
	{"Add", exact, 0, 1, binary(simd.Add)},
	{"Sub", exact, 0, 1, binary(simd.Sub)},
	{"Mul", exact, 0, 1, binary(simd.Mul)},
	{"Div", exact, 0, 1, binary(simd.Div)},
	{"Max", exact, 0, 1, binary(simd.Max)},
	{"Min", exact, 0, 1, binary(simd.Min)},
	{"Less", exact, 0, 1, binary(simd.Less)},
	{"LessEqual", exact, 0, 1, coarse(simd.LessEqual)},
	{"Equal", exact, 0, 1, coarse(simd.Equal)},
	{"Where", exact, 0, 1, func(d *draw, n int) {
		c, b := d.in(n), d.in(n)
		simd.RoundEven(c, c)
		simd.Where(d.over(b), c, d.in(n), b)
	}},
	{"RoundEven", exact, 0, 1, unary(simd.RoundEven)},
	{"Half", exact, 0, 1, func(d *draw, n int) {
		x := d.in(n)
		simd.Affine(x, x, []float32{0x1p-20, 1, 0x1p15}[d.IntN(3)], 0)
		simd.Half(d.over(x), x)
	}},
	{"Abs", exact, 0, 1, unary(simd.Abs)},
	{"Sqrt", exact, 0, 1, unary(simd.Sqrt)},
	{"Exp", rounded, 0, 1, unary(simd.Exp)},
	{"Log", rounded, 0, 1, unary(simd.Log)},
	{"Sigmoid", rounded, 0, 1, unary(simd.Sigmoid)},
	{"SiLU", rounded, 0, 1, unary(simd.SiLU)},
	{"GELU", rounded, 0, 1, unary(simd.GELU)},
	{"GELUSlope", rounded, 0, 1, unary(simd.GELUSlope)},
	{"Swish", rounded, 0, 1, unary(func(dst, x []float32) { simd.Swish(dst, x, 1.6, 0.07, 0.5) })},
	{"Swish/linear", rounded, 0, 1, unary(func(dst, x []float32) { simd.Swish(dst, x, 1.702, 0, 1) })},
	{"HardSwish", exact, 0, 1, unary(simd.HardSwish)},
	{"Tanh", rounded, 0, 1, unary(simd.Tanh)},
	{"Erf", rounded, 0, 1, unary(simd.Erf)},
	{"Pow", rounded, 0, 1, binary(simd.Pow)},
	{"ELU", rounded, 0, 1, unary(func(dst, x []float32) { simd.ELU(dst, x, 1.5) })},
	{"Affine", rounded, 0, 1, unary(func(dst, x []float32) { simd.Affine(dst, x, -0.7, 0.3) })},
	{"Clamp", exact, 0, 1, unary(func(dst, x []float32) { simd.Clamp(dst, x, -1, 0.5) })},
	{"ReLU", exact, 0, 1, unary(func(dst, x []float32) { simd.Clamp(dst, x, 0, inf) })},
	{"Flush", exact, 0, 1, unary(func(dst, x []float32) { simd.Flush(dst, x, 1) })},
	{"Gate", exact, 0, 1, binary(func(dst, g, x []float32) { simd.Gate(dst, g, x, 0, 1, 0) })},
	{"LeakyGate", exact, 0, 1, binary(func(dst, g, x []float32) { simd.Gate(dst, g, x, 0, inf, 0.1) })},
	{"Dropout", exact, 0, 1, func(d *draw, n int) {
		x := d.in(n)
		simd.Dropout(d.over(x), x, []float64{0, 0.1, 0.5, 0.9, 1}[d.IntN(5)], d.Uint64(), d.IntN(1<<30))
	}},
	{"Axpy", rounded, 0, 1, func(d *draw, n int) { simd.Axpy(1.3, d.in(n), d.in(n)) }},
	{"Fill", exact, 0, 1, func(d *draw, n int) { simd.Fill(d.out(n), d.Float32()) }},

	{"Sum", summed, 0, 1, func(d *draw, n int) { d.result(simd.Sum(d.in(n))) }},
	{"Dot", summed, 0, 1, func(d *draw, n int) { d.result(simd.Dot(d.in(n), d.in(n))) }},
	{"MaxOf", exact, 0, 1, func(d *draw, n int) { d.result(simd.MaxOf(d.in(n))) }},
	{"MaxOfNegatives", exact, 0, 1, func(d *draw, n int) {
		x := d.positive(n)
		simd.Affine(x, x, -1, 0)
		d.result(simd.MaxOf(x))
	}},
	{"Dots", summed, 0, 1, func(d *draw, n int) {
		rows, lda := d.between(1, 10), d.stride(n)
		simd.Dots(d.in(rows), d.in(span(rows, n, lda)), lda, d.in(n))
	}},
	{"BriefDots", summed, 1, 1, func(d *draw, rows int) {
		k := d.between(1, 16)
		lda := d.stride(k)
		simd.Dots(d.in(rows), d.in(span(rows, k, lda)), lda, d.in(k))
	}},
	{"DotRows", summed, 1, 1, func(d *draw, k int) {
		m, n, lda, ldb := d.between(1, 10), d.between(1, 14), d.stride(k), d.stride(k)
		ldc := d.stride(n)
		simd.DotRows(d.in(span(m, n, ldc)), ldc, d.in(span(m, k, lda)), lda, d.in(span(n, k, ldb)), ldb, m, n, k)
	}},
	{"Axpys", summed, 0, 1, func(d *draw, n int) {
		rows, lda := d.between(1, 10), d.stride(n)
		simd.Axpys(d.in(n), d.in(span(rows, n, lda)), lda, d.in(rows))
	}},

	{"Momentum", rounded, 0, 1, func(d *draw, n int) { simd.Momentum(d.in(n), d.in(n), d.in(n), 0.01, 0.9, 0.2, 0.1) }},
	{"Adam", rounded, 0, 1, func(d *draw, n int) {
		rates := simd.AdamRates{Decay: 0.01, Shrink: 0.02, Gain1: 0.1, Gain2: 0.05, Rate: 0.3, Eps: 0.03}
		simd.Adam(d.in(n), d.in(n), d.in(n), d.positive(n), rates)
	}},

	{"Grid.Sums", summed, 1, 1, grid(func(d *draw, g simd.Grid, size, n int) { g.Sums(d.in(size), d.in(n)) })},
	{"Grid.Moments", summed, 1, 1, grid(func(d *draw, g simd.Grid, size, n int) {
		g.Moments(d.in(size), d.in(n), d.in(n), d.in(n))
	})},
	{"Grid.Normalize", rounded, 1, 2, grid(func(d *draw, g simd.Grid, size, n int) {
		x := d.in(size)
		y, f := d.finish(size, n)
		if f.Bias = d.in(n); d.flip() {
			y = x
		}
		g.Normalize(y, x, d.in(n), d.in(n), f)
	})},
	{"Grid.NormalizeDense", rounded, 1, 1, grid(func(d *draw, g simd.Grid, size, n int) {
		g.NormalizeDense(d.out(g.Rows*n), d.in(size), d.in(n), d.in(n), d.in(n), d.bounds())
	})},
	{"Grid.Softmax", rounded, 1, 2, grid(func(d *draw, g simd.Grid, size, _ int) {
		x := d.in(size)
		simd.Affine(x, x, []float32{1, 8, 64}[d.IntN(3)], -256)
		g.Softmax(d.over(x), x, d.flip())
	})},
	{"Grid.Standardize", summed, 1, 2, grid(func(d *draw, g simd.Grid, size, n int) {
		x := d.in(size)
		simd.Affine(x, x, 1, []float32{0, 1e4}[d.IntN(2)])
		g.Standardize(d.over(x), x, d.in(n), d.in(n), 0.01)
	})},
	{"Grid.GradSums", summed, 1, 2, grid(func(d *draw, g simd.Grid, size, n int) {
		var y []float32
		gate := simd.Gating{Bounds: d.bounds()}
		if gate.On && d.flip() {
			y = d.in(size)
		} else if gate.On {
			gate.Scale, gate.Bias = d.in(n), d.in(n)
		}
		g.GradSums(d.in(size), d.in(size), y, d.in(n), d.in(n), d.in(n), gate)
	})},
	{"Grid.Grad", rounded, 1, 1, grid(func(d *draw, g simd.Grid, size, n int) {
		in := [][]float32{d.in(size), d.in(size)}
		g.Grad(d.over(in[d.IntN(2)]), in[0], in[1], d.in(n), d.in(n), d.in(n), d.in(n), d.in(n), d.bounds())
	})},

	{"CopyRows", exact, 1, 1, func(d *draw, n int) {
		rows, ldd, lds := d.between(1, 9), d.stride(n), d.stride(n)
		simd.CopyRows(d.out(span(rows, n, ldd)), ldd, d.in(span(rows, n, lds)), lds, rows, n)
	}},
	{"PackRows", exact, 1, 1, func(d *draw, n int) {
		// Panels differ between tiers, so the result is unpacked to compare it.
		rows, cols, width := d.between(1, 5), 64*(1+n/16), simd.Panel()
		lds, ldd := d.stride(cols), rows*width+d.IntN(3)
		packed, out := d.memory.Floats(span(cols/width, rows*width, ldd)), d.out(rows*cols)
		simd.PackRows(packed, ldd, d.in(span(rows, cols, lds)), lds, rows, cols/width)
		for p := range cols / width {
			simd.CopyRows(out[p*width:], cols, packed[p*ldd:], width, rows, width)
		}
	}},
	{"Transpose", exact, 1, 1, func(d *draw, n int) {
		rows, cols := d.between(1, 27), n
		if d.flip() {
			rows, cols = cols, rows
		}
		ldd, lds := d.stride(rows), d.stride(cols)
		simd.Transpose(d.out(span(cols, rows, ldd)), ldd, d.in(span(rows, cols, lds)), lds, rows, cols)
	}},

	{"Upsample", identical, 0, 1, func(d *draw, n int) {
		simd.Upsample(integers[byte](d, 2*n), integers[byte](d, n+1), integers[byte](d, n+1))
	}},
	{"Between", identical, 0, 1, func(d *draw, n int) {
		simd.Between(integers[byte](d, n), integers[byte](d, n), integers[byte](d, n))
	}},
	{"Sequential", identical, 1, 1, sequential},
	{"InverseDCT", identical, 1, 1, func(d *draw, n int) {
		n = min(n, 1100)
		width, height, quiet := 1<<d.IntN(4), 1<<d.IntN(4), 11*min(d.IntN(4), 1) // or else most samples saturate
		stride, pitch := d.stride(n*width), d.stride(n)
		var steps [64]uint16
		for i := range steps {
			steps[i] = uint16(d.Uint32()) >> (quiet + quiet/4)
		}
		src := integers[int16](d, span(width*height, n, pitch))
		for i := range src {
			src[i] >>= quiet
		}
		dct := simd.NewDCT(width, height, &steps)
		dct.Inverse(integers[byte](d, span(height, n*width, stride)), stride, src, pitch, n)
	}},
	{"YCbCr", identical, 0, 1, func(d *draw, n int) {
		simd.YCbCr(integers[byte](d, 4*n), integers[byte](d, n), integers[byte](d, n), integers[byte](d, n))
	}},
	{"BlendBytes", identical, 1, 1, blend[byte]},
	{"BlendWords", identical, 1, 1, blend[uint32]},
	{"Round", identical, 0, 1, func(d *draw, n int) { simd.Round(integers[byte](d, n), integers[uint32](d, n)) }},
	{"RoundSigned", identical, 0, 1, func(d *draw, n int) { simd.RoundSigned(integers[byte](d, n), integers[uint32](d, n)) }},
	{"Levels", exact, 0, 1, func(d *draw, n int) {
		c := 1 + 2*d.IntN(2)
		simd.Levels(d.out(n*c), integers[byte](d, n*c), d.in(c), d.in(c))
	}},

	{"Product", summed, 1, 5, func(d *draw, n int) { product(d, simd.Float32, d.between(1, 19), n, d.between(1, 10)) }},
	{"Product/across", summed, 1 << 14, 20, func(d *draw, _ int) {
		product(d, simd.Float32, d.between(1, 19), d.between(190, 700), d.between(1, 12))
	}},
	{"Product/long", summed, 1 << 14, 1, func(d *draw, _ int) { product(d, simd.Float32, 150, 21, 700) }},

	{"Product/int8", identical, 1, 6, func(d *draw, n int) { byteProduct(d, d.between(1, 19), n, d.between(1, 10)) }},
	{"Product/int8/long", identical, 1 << 14, 1, func(d *draw, _ int) { byteProduct(d, 150, 20, 700) }},
	{"Product/int16", rounded, 1, 6, func(d *draw, n int) { product(d, simd.Int16, d.between(1, 19), n, d.between(1, 10)) }},
	{"Product/int16/long", rounded, 1 << 14, 1, func(d *draw, _ int) { product(d, simd.Int16, 150, 21, 700) }},
	{"Source.NarrowRows", oneLevel, 1, 3, func(d *draw, n int) { narrow(d, n, true) }},
	{"Source.NarrowColumns", oneLevel, 1, 3, func(d *draw, n int) { narrow(d, n, false) }},
	{"Source.RowLengths", summed, 1, 1, func(d *draw, n int) { m := source(d, n, true); m.RowLengths(d.out(m.Height)) }},
	{"Source.ColumnLengths", summed, 1, 1, func(d *draw, n int) { m := source(d, n, false); m.ColumnLengths(d.out(n)) }},
	{"Stencil.WeighBytes", identical, 1, 2, weighBytes},
	{"Stencil.MaxBytes", identical, 1, 1, func(d *draw, n int) {
		s, size := stencil(d, n)
		s.Y = d.out(size)
		s.MaxBytes()
	}},
	{"Quantize", identical, 0, 1, func(d *draw, n int) { simd.Quantize(integers[byte](d, n), d.in(n), 100.5, 99) }},
	{"QuantizePlanes", identical, 0, 1, func(d *draw, n int) {
		simd.QuantizePlanes(d.out(n), [4][]float32{d.in(n), d.in(n), d.in(n), d.in(n)}, 100.5, 99)
	}},

	{"Stencil.Weigh", summed, 1, 2, func(d *draw, n int) { weigh(d, n, 1, 1) }},
	{"Stencil.Weigh in runs", summed, 1, 8, func(d *draw, n int) {
		lengths := []int{3, 4, 5, 7, 8}
		weigh(d, n, lengths[d.IntN(5)], lengths[d.IntN(5)])
	}},
	{"Stencil.Max", exact, 1, 1, func(d *draw, n int) {
		s, size := stencil(d, n)
		s.Y, s.Ahead = d.out(size), 1000*d.IntN(2)
		s.Max()
	}},
	{"Stencil.MaxGrad", summed, 1, 1, func(d *draw, n int) {
		s, size := stencil(d, n)
		s.Y = d.out(size)
		s.Max()
		s.MaxGrad(d.in(len(s.X)), d.in(size), d.flip())
	}},

	{"Input", summed, 1, 4, frame(simd.Input)},
	{"Filter", summed, 1, 1, transform(simd.Filter, 3, 6)},
	{"ReversedFilter", summed, 1, 1, transform(simd.ReversedFilter, 3, 6)},
	{"Output", summed, 1, 1, transform(simd.Output, 6, 4)},
	{"Factor", summed, 1, 2, frame(simd.Factor)},
	{"FilterGrad", summed, 1, 1, transform(simd.FilterGrad, 6, 3)},
	{"FinishOutput", 4 * summed, 1, 2, func(d *draw, n int) { // a clamp hides how large the sums were
		count, rows, cols := d.between(1, 2), d.between(1, 4), d.between(1, 4)
		src, srcSize := tiles(d, count, 6, 6, n)
		dst, dstSize := tiles(d, count, rows, cols, n)
		var f simd.Finish
		src.Data = d.in(srcSize)
		dst.Data, f = d.finish(dstSize, n)
		simd.FinishOutput(dst, src, count, n, rows, cols, f, d.memory.Floats(simd.TransformTemp))
	}},
}

func unary(f func(dst, x []float32)) func(*draw, int) {
	return func(d *draw, n int) {
		x := d.in(n)
		f(d.over(x), x)
	}
}

func binary(f func(dst, a, b []float32)) func(*draw, int) {
	return func(d *draw, n int) {
		in := [][]float32{d.in(n), d.in(n)}
		f(d.over(in[d.IntN(2)]), in[0], in[1])
	}
}

func blend[T byte | uint32](d *draw, n int) {
	taps, stride := d.between(1, 20), d.stride(n)
	simd.Blend(integers[uint32](d, n), integers[T](d, span(taps, n, stride)), stride, integers[uint32](d, taps))
}

func grid(f func(d *draw, g simd.Grid, size, n int)) func(*draw, int) {
	return func(d *draw, n int) {
		g := simd.Grid{Rows: d.between(1, 10), Cols: n, Stride: d.stride(n)}
		f(d, g, span(g.Rows, n, g.Stride), n)
	}
}

func product(d *draw, f simd.Format, m, n, k int) {
	in := d.in
	if f == simd.Int16 {
		in = d.shorts
		k++ // the last term is the scale
	}
	p := simd.Product{Format: f, M: m, N: n, K: k, Alpha: []float32{1, -0.5}[d.IntN(2)], StepA: 1, LDA: d.stride(k), LDC: d.stride(n)}
	if d.flip() {
		p.StepA, p.LDA = d.stride(m), 1
	}
	p.BatchA = (m-1)*p.LDA + (k-1)*p.StepA + 1
	if d.flip() {
		p.Rows = d.offsets(m, 50)
		p.BatchA = slices.Max(p.Rows) + (k-1)*p.StepA + 1
	}
	if d.flip() && f != simd.Int16 {
		p.Taps = d.offsets(d.between(1, 3), 50)
		p.BatchA += slices.Max(p.Taps)
	}
	p.Batch, p.BatchC = d.IntN(3), span(m, n, p.LDC)
	batch := max(p.Batch, 1)
	p.A = in(batch * p.BatchA)
	p.C, p.Finish = d.finish(batch*p.BatchC, n)

	// B's layout follows the tier. Its padding stays NaN, which must not reach C.
	depth := max(len(p.Taps), 1) * k
	p.BatchB = depth + d.IntN(2)
	rows, padded := span(batch, depth, p.BatchB), simd.Padded(n)
	b := in(rows * n)
	if p.FirstRow = d.IntN(3); d.flip() {
		p.LDB = d.stride(padded)
		p.B = d.memory.Floats(span(p.FirstRow+rows, padded, p.LDB))
		simd.CopyRows(p.B[p.FirstRow*p.LDB:], p.LDB, b, n, rows, n)
	} else {
		p.PanelRows = p.FirstRow + rows + d.IntN(2)
		p.B = d.memory.Floats(p.PanelRows * padded)
		for j := 0; j < n; j += simd.Panel() {
			cols := min(simd.Panel(), n-j)
			simd.CopyRows(p.B[j*p.PanelRows+p.FirstRow*simd.Padded(cols):], simd.Padded(cols), b[j:], n, rows, cols)
		}
	}
	if f == simd.Int16 {
		p.K--
	}
	p.Interleaved = m == 1 && f == simd.Float32 && d.flip()
	p.Run()
}

// stencil returns a stencil without its Y, and Y's size. Pixels may repeat, but never half overlap.
func stencil(d *draw, n int) (s simd.Stencil, size int) {
	s = simd.Stencil{Channels: n, Rows: d.offsets(d.between(1, 21), 6), Taps: d.offsets(d.between(1, 5), 4), LDY: d.stride(n)}
	pixel := d.stride(n)
	for _, offsets := range [][]int{s.Rows, s.Taps} {
		for i := range offsets {
			offsets[i] *= pixel
		}
	}
	s.X = d.in(slices.Max(s.Rows) + slices.Max(s.Taps) + n)
	return s, span(len(s.Rows), n, s.LDY)
}

// weigh runs a stencil whose rows and taps come in runs of those lengths.
func weigh(d *draw, n, pixels, terms int) {
	s, _ := stencil(d, n)
	step := d.stride(n)
	runs := func(starts []int, length int) (all []int) {
		for _, start := range starts[:(len(starts)-1)/length+1] {
			for i := range length {
				all = append(all, start+i*step)
			}
		}
		return all
	}
	s.Rows, s.Taps = runs(s.Rows, pixels), runs(d.offsets(d.between(1, 2*terms+3), 50), terms)
	s.X = d.in(slices.Max(s.Rows) + slices.Max(s.Taps) + n)
	var f simd.Finish
	ldw := d.stride(n)
	s.Y, f = d.finish(span(len(s.Rows), n, s.LDY), n)
	s.Weigh(d.in(span(len(s.Taps), n, ldw)), ldw, f)
}

// tiles lays out tiles side by side as in an image, or one element of each after another.
func tiles(d *draw, count, rows, cols, n int) (t simd.Tiles, size int) {
	if pixel := d.stride(n); d.flip() {
		t = simd.Tiles{Col: pixel, Next: cols * pixel, Row: count * cols * pixel}
	} else {
		t = simd.Tiles{Next: pixel, Col: count * pixel, Row: cols * count * pixel}
	}
	return t, (count-1)*t.Next + (rows-1)*t.Row + (cols-1)*t.Col + n
}

func frame(t simd.Transform) func(*draw, int) {
	return func(d *draw, n int) {
		count := d.between(1, 3)
		src := simd.Frame{Col: d.stride(n), Bottom: 7, Left: d.IntN(4), Right: d.between(0, 4*count+3)}
		if d.flip() {
			src.Top, src.Bottom = d.IntN(3), d.IntN(7)
		}
		if rows, cols := min(src.Bottom, 6)-src.Top, src.Right-src.Left; rows > 0 && cols > 0 {
			src.Row = d.stride(cols * src.Col)
			src.Data = d.in(span(rows, span(cols, n, src.Col), src.Row))
		}
		if d.flip() {
			src.Centre, src.Scale, src.Bias, src.Clamp = d.in(n), d.in(n), d.in(n), d.bounds()
		}
		dst, size := tiles(d, count, 6, 6, n)
		dst.Data = d.out(size)
		t.Read(dst, &src, count, n, d.memory.Floats(simd.TransformTemp))
	}
}

func transform(t simd.Transform, from, to int) func(*draw, int) {
	return func(d *draw, n int) {
		count := d.between(1, 2)
		src, srcSize := tiles(d, count, from, from, n)
		dst, dstSize := tiles(d, count, to, to, n)
		src.Data, dst.Data = d.in(srcSize), d.out(dstSize)
		t.Apply(dst, src, count, n, d.memory.Floats(simd.TransformTemp))
	}
}
