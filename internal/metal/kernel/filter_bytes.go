package kernel

import (
	"cmp"
	"math"
	"slices"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A ByteFilter describes a convolution of quantised images. To the drivers, such an image is
// one of [Words] channels. Its spare bytes may hold anything.
type ByteFilter struct {
	ConvShape
	Weights      []int8    // OIHW
	Zeros        []int8    // to be taken from each output channel's weights, or nil
	Scales, Bias []float32 // for each output channel; Bias may be nil
	X            Levels    // the zero value takes floats, and quantises them by LevelsOf in each call
	Y            Levels    // the zero value leaves the result in floats, and any addend too
	Add          Levels    // the zero value means that a quantised result has no addend
	Clamp        Clamp     // of the real result

	parts int // see integers
}

// MaxByteTerms is the most terms that a ByteFilter's sums may have, so that they fit 32 bits.
const MaxByteTerms = math.MaxInt32 / (255 * 255)

// Stencil reports whether the filter runs as a depthwise stencil, which needs a Y and takes no addend.
func (s ConvShape) Stencil() bool { return s.In == s.Groups && s.Out == s.Groups && s.Groups > 1 }

// FastBytes reports whether this CPU multiplies bytes in one instruction, and so never prefers floats.
func FastBytes() bool { return simd.HasDot() && simd.Tier() != "generic" }

// SuitsBytes reports whether a ByteFilter can take the shape, and is worth it on this CPU. With
// no dot product, bytes are only twice as fast as floats, and so lose to Winograd's method. That
// takes 16 times the memory, so it is left only the small filters.
func (s ConvShape) SuitsBytes() bool {
	in, out := s.In/s.Groups, s.Out/s.Groups
	return times(in, s.KH, s.KW) <= MaxByteTerms && (FastBytes() || in*out > 128*128 || !s.suitsWinograd(1, true))
}

// integers are what a packed filter of bytes has besides its weights.
type integers struct {
	simd.Requantize // for each group, in whole vectors
	clamp           Clamp
	padding         float32   // a word that stands for zeros
	parts           int       // times that each tap is packed, with a share of a weight that is too large for one
	sums            []float32 // of each column's weights, if each call has levels of its own
}

// packing merges groups until they are whole words, and fill a vector if they can.
func (b *ByteFilter) packing() packed {
	narrow := b.Y != Levels{}
	if b.parts == 0 {
		b.parts = b.countParts()
	}
	p := packed{taps: b.parts * b.KH * b.KW, ints: &integers{padding: b.X.zeros(), parts: b.parts}}
	if p.ints.Narrow = narrow; b.Stencil() {
		p.method, p.groups, p.in, p.out = depthwise, Words(b.Groups), 1, 1
		return p
	}
	in, out, m := b.In/b.Groups, b.Out/b.Groups, b.Groups
	for n := b.Groups - 1; n > 0; n-- {
		if b.Groups%n == 0 && n*in%4 == 0 && n*out%4 == 0 && (n*out >= simd.Lanes() || m*out > 2*simd.Lanes()) {
			m = n
		}
	}
	if p.groups, p.in, p.out = b.Groups/m, Words(m*in), m*out; narrow {
		p.out = 4 * Words(p.out)
	}
	return p
}

// countParts returns into how many bytes a weight must be divided. Without a dot product, the
// two input channels in each half of a word must [simd.FitPairs] too.
func (b *ByteFilter) countParts() int {
	if b.Zeros == nil && simd.HasDot() {
		return 1
	}
	in, taps := b.In/b.Groups, b.KH*b.KW
	least, most, paired := 0, 0, true
	for o := range b.Out {
		w, zero := b.Weights[o*in*taps:][:in*taps], b.zero(o)
		least, most = min(least, int(slices.Min(w))-zero), max(most, int(slices.Max(w))-zero)
		for i := o / (b.Out / b.Groups) * in % 2; i+1 < in && paired && !simd.HasDot(); i += 2 {
			for t := range taps {
				paired = paired && simd.FitPairs(w[i*taps+t]-int8(zero), w[(i+1)*taps+t]-int8(zero))
			}
		}
	}
	switch fits := least >= -128 && most <= 127; {
	case fits && paired:
		return 1
	case simd.HasDot():
		return ints.CeilDiv(max(most, -least), 127)
	}
	return ints.CeilDiv(max(most, -least), 64)
}

func (b *ByteFilter) zero(o int) int {
	if b.Zeros == nil {
		return 0
	}
	return int(b.Zeros[o])
}

// columns returns how many scales p has.
func (p *packed) columns() int {
	if p.method == depthwise {
		return 4 * simd.Padded(p.groups)
	}
	return p.groups * simd.Padded(p.out)
}

// abreast returns how many pixels fill a vector of a depthwise filter, whose numbers repeat as often.
func (p *packed) abreast() int {
	if p.ints == nil || p.method != depthwise || simd.Lanes()%p.groups != 0 {
		return 1
	}
	return simd.Lanes() / p.groups
}

// PackedSize returns the floats that the Filter takes, in whole cache lines.
func (b *ByteFilter) PackedSize() int {
	p := b.packing()
	return ints.CeilDiv(p.size()+2*p.columns(), line) * line
}

// PackCost is the cost of Pack. Shared is the size of the Filter.
func (b *ByteFilter) PackCost() Cost {
	p := b.packing()
	size := times(p.columns(), p.taps*p.in+2)
	return Cost{Work: 4 * MoveWork * size, Shared: size}
}

// Pack is PackFilter for bytes. The Filter has its own bias and clamp, so its Epilogue has at
// most an addend. then gets the result as it is stored: words, unless Y is zero.
func (b *ByteFilter) Pack(r *parallel.Runner, then Activation, memory []float32) *Filter {
	f := &Filter{b.ConvShape, b.packing()}
	n, q := f.size(), f.ints
	f.data, f.then = memory[:n:n], then
	q.Scale, q.Shift = memory[n:][:f.columns()], memory[n+f.columns():][:f.columns()]
	f.shape.In, q.clamp = Words(b.In), b.Clamp
	if b.X == (Levels{}) {
		q.sums = make([]float32, f.columns())
	}
	to := Levels{Scale: 1}
	if q.Narrow {
		to, f.shape.Out, q.AddScale = b.Y, Words(b.Out), b.Add.Scale/b.Y.Scale
	}

	largest := make([]float64, ints.CeilDiv(b.Out, simd.Panel()))
	parallel.Each(r, len(largest), func(task int) {
		for o := task * simd.Panel(); o < min((task+1)*simd.Panel(), b.Out); o++ {
			col, sum := b.place(&f.packed, o)
			if q.sums != nil {
				q.sums[col], sum = float32(sum), 0
			}
			scale := float64(cmp.Or(b.X.Scale, 1)) * float64(b.Scales[o])
			shift := scale*float64(sum*(simd.Centre()-int(b.X.Zero))) - float64(b.Add.Scale)*float64(b.Add.Zero)
			if b.Bias != nil {
				shift += float64(b.Bias[o])
			}
			scale, shift = scale/float64(to.Scale), shift/float64(to.Scale)+float64(to.Zero)
			q.Scale[col], q.Shift[col] = float32(scale), float32(shift)
			largest[task] = max(largest[task], math.Abs(scale)*255*255*float64(len(b.Weights)/b.Out)+math.Abs(shift))
		}
	})
	if m := f.abreast(); m > 1 {
		for all := memory[:n+2*f.columns()]; len(all) > 0; all = all[simd.Lanes():] {
			simd.CopyRows(all[f.groups:], f.groups, all, 0, m-1, f.groups)
		}
	}
	if q.Narrow {
		q.clamp = to.bounds(b.Clamp, slices.Max(largest)+255*float64(q.AddScale))
	}
	return f
}

// place packs the weights of output channel o, and returns its column and their sum.
func (b *ByteFilter) place(p *packed, o int) (col, sum int) {
	in, out, taps := b.In/b.Groups, b.Out/b.Groups, b.KH*b.KW
	w := b.Weights[o*in*taps:][:in*taps]
	var dst []int8
	var first, width, tap int
	if p.method == depthwise {
		col = simd.Spread(o)
		dst, first, tap = simd.Bytes[int8](p.data[col:]), o%4, 4*p.columns()
	} else {
		merged := b.Groups / p.groups
		group, j := o/(merged*out), o%(merged*out)
		left := j / simd.Panel() * simd.Panel()
		col, first, width = group*simd.Padded(p.out)+j, o/out%merged*in, simd.Padded(min(simd.Panel(), p.out-left))
		dst, tap = simd.Bytes[int8](p.panels(group, left)[j-left:]), 4*p.in*width
	}
	zero := b.zero(o)
	for i := range in {
		at := (first+i)&^3*width + (first+i)&3
		for t, stored := range w[i*taps:][:taps] {
			v := int(stored) - zero
			sum += v
			for part := b.parts - 1; part > 0; part-- {
				dst[at+(part*taps+t)*tap] = int8(v / (part + 1))
				v -= v / (part + 1)
			}
			dst[at+t*tap] = int8(v)
		}
	}
	return col, sum
}

// repeated returns taps once for each part of p's weights.
func (p *packed) repeated(s *parallel.Scratch, taps []int) []int {
	if p.ints == nil || p.ints.parts == 1 {
		return taps
	}
	all := s.Ints(p.ints.parts * len(taps))
	for i := range all {
		all[i] = taps[i%len(taps)]
	}
	return all
}

// dynamic reports whether f quantises its own input.
func (f *Filter) dynamic() bool { return f.ints != nil && f.ints.sums != nil }

// convDynamic is Conv for a dynamic filter.
func (f *Filter) convDynamic(r *parallel.Runner, n int, x, y []float32, ep Epilogue) {
	defer r.Release(r.Mark())
	l, words, stored := LevelsOf(&r.Scratch, x), r.Floats(n*f.shape.H*f.shape.W*f.shape.In), f.ints
	Quantize(r, l, len(x)/(n*f.shape.H*f.shape.W), x, words)
	q := parallel.Held[integers](r)
	*q = *stored
	q.Scale, q.Shift, q.padding = r.Floats(len(q.Scale)), r.Floats(len(q.Shift)), l.zeros()
	simd.Affine(q.Scale, stored.Scale, l.Scale, 0)
	simd.Mul(q.Shift, q.Scale, stored.sums)
	simd.Affine(q.Shift, q.Shift, float32(simd.Centre()-int(l.Zero)), 0)
	simd.Add(q.Shift, q.Shift, stored.Shift)
	c := f.shape.conv(n, f.packed, words, y, ep)
	c.w.ints = q
	c.run(r)
	*q = integers{}
}

// from returns the scales and shifts from a column on.
func (q *integers) from(col int) simd.Requantize {
	r := q.Requantize
	r.Scale, r.Shift = r.Scale[col:], r.Shift[col:]
	return r
}
