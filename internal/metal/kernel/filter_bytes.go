package kernel

import (
	"math"
	"slices"

	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A ByteFilter describes a convolution of quantised images. To the drivers, such an image is
// one of [Words] channels. Its spare bytes may hold anything.
type ByteFilter struct {
	ConvShape
	Weights      []int8    // OIHW
	Scales, Bias []float32 // for each output channel; Bias may be nil
	X            Levels
	Y            Levels // the zero value leaves the result in floats, and any addend too
	Add          Levels // the zero value means that a quantised result has no addend
	Clamp        Clamp  // of the real result
}

// MaxByteTerms is the most terms that a ByteFilter's sums may have, so that they fit 32 bits.
const MaxByteTerms = math.MaxInt32 / (255 * 128)

// Stencil reports whether the filter runs as a depthwise stencil, which needs a Y and takes no addend.
func (s ConvShape) Stencil() bool { return s.In == s.Groups && s.Out == s.Groups && s.Groups > 1 }

// SuitsBytes reports whether a ByteFilter can take the shape, and is worth it on this CPU. With
// no dot product, bytes are only twice as fast as floats, and so lose to Winograd's method. That
// takes 16 times the memory, so it is left only the small filters.
func (s ConvShape) SuitsBytes() bool {
	in, out := s.In/s.Groups, s.Out/s.Groups
	fast := simd.HasDot() && simd.Tier() != "generic"
	return times(in, s.KH, s.KW) <= MaxByteTerms && (fast || in*out > 128*128 || !s.suitsWinograd(1, true))
}

// integers are what a packed filter of bytes has besides its weights.
type integers struct {
	simd.Requantize // for each group, in whole vectors
	clamp           Clamp
	padding         float32 // a word that stands for zeros
	halved          bool    // each tap is packed twice, with half of its weight
}

// packing merges groups until they are whole words, and fill a vector if they can.
func (b *ByteFilter) packing() packed {
	narrow := b.Y != Levels{}
	p := packed{taps: b.KH * b.KW, ints: &integers{padding: b.X.zeros()}}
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
	if p.ints.halved = !simd.HasDot() && !b.fitsPairs(); p.ints.halved {
		p.taps *= 2
	}
	return p
}

// fitsPairs reports whether every two input channels that share half a word [simd.FitPairs].
func (b *ByteFilter) fitsPairs() bool {
	in, taps := b.In/b.Groups, b.KH*b.KW
	for o := range b.Out {
		w := b.Weights[o*in*taps:][:in*taps]
		for i := o / (b.Out / b.Groups) * in % 2; i+1 < in; i += 2 {
			for t := range taps {
				if !simd.FitPairs(w[i*taps+t], w[(i+1)*taps+t]) {
					return false
				}
			}
		}
	}
	return true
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
	return ceilDiv(p.size()+2*p.columns(), line) * line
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
	to := Levels{Scale: 1}
	if q.Narrow {
		to, f.shape.Out, q.AddScale = b.Y, Words(b.Out), b.Add.Scale/b.Y.Scale
	}

	largest := make([]float64, ceilDiv(b.Out, simd.Panel()))
	parallel.Each(r, len(largest), func(task int) {
		for o := task * simd.Panel(); o < min((task+1)*simd.Panel(), b.Out); o++ {
			col, sum := b.place(&f.packed, o)
			scale := float64(b.X.Scale) * float64(b.Scales[o])
			shift := scale*float64(sum*(simd.Centre()-int(b.X.Zero))) - float64(b.Add.Scale)*float64(b.Add.Zero)
			if b.Bias != nil {
				shift += float64(b.Bias[o])
			}
			scale, shift = scale/float64(to.Scale), shift/float64(to.Scale)+float64(to.Zero)
			q.Scale[col], q.Shift[col] = float32(scale), float32(shift)
			largest[task] = max(largest[task], math.Abs(scale)*255*128*float64(len(b.Weights)/b.Out)+math.Abs(shift))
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
	for _, v := range w {
		sum += int(v)
	}
	if p.method == depthwise {
		col = simd.Spread(o)
		for t, v := range w {
			simd.Bytes[int8](p.data)[4*(t*p.columns()+col)+o%4] = v
		}
		return col, sum
	}
	merged := b.Groups / p.groups
	group, j, first := o/(merged*out), o%(merged*out), o/out%merged*in
	left := j / simd.Panel() * simd.Panel()
	width := simd.Padded(min(simd.Panel(), p.out-left))
	dst, tap := simd.Bytes[int8](p.panels(group, left)[j-left:]), 4*p.in*width
	for i := range in {
		at := (first+i)&^3*width + (first+i)&3
		for t, v := range w[i*taps:][:taps] {
			if p.ints.halved {
				dst[at+(taps+t)*tap] = v / 2
				v -= v / 2
			}
			dst[at+t*tap] = v
		}
	}
	return group*simd.Padded(p.out) + j, sum
}

// from returns the scales and shifts from a column on.
func (q *integers) from(col int) simd.Requantize {
	r := q.Requantize
	r.Scale, r.Shift = r.Scale[col:], r.Shift[col:]
	return r
}
