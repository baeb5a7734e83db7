package kernel

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// Levels say what the bytes of a quantised value stand for: b is (b − Zero)·Scale.
type Levels struct {
	Scale float32
	Zero  uint8
}

// LevelsOf returns the levels that just span x and 0, as ONNX's DynamicQuantizeLinear has them.
// Their Scale is NaN unless x is finite.
func LevelsOf(s *parallel.Scratch, x []float32) Levels {
	defer s.Release(s.Mark())
	var lo, hi float32
	negated := s.Floats(tileFloats)
	for part := range slices.Chunk(x, tileFloats) {
		simd.Affine(negated[:len(part)], part, -1, 0)
		lo, hi = min(lo, -simd.MaxOf(negated[:len(part)])), max(hi, simd.MaxOf(part))
	}
	scale := (hi - lo) / 255
	if scale < 1e-30 {
		return Levels{Scale: 1}
	}
	if !(scale <= math.MaxFloat32) {
		return Levels{Scale: float32(math.NaN())}
	}
	return Levels{scale, uint8(math.RoundToEven(float64(-lo / scale)))}
}

// Range returns the clamp that l's levels span.
func (l Levels) Range() Clamp {
	return Clamp{On: true, Lo: -float32(l.Zero) * l.Scale, Hi: float32(255-l.Zero) * l.Scale}
}

// Words returns how many words hold a pixel of so many quantised channels.
func Words(channels int) int { return ints.CeilDiv(channels, 4) }

// zeros returns a word of the byte that stands for 0.
func (l Levels) zeros() float32 { return math.Float32frombits(uint32(l.Zero) * 0x01010101) }

// bounds returns a clamp of real numbers as one of levels. It is off if a byte's own limits
// do as much, and the largest level that can come up does not overflow on the way.
func (l Levels) bounds(c Clamp, largest float64) Clamp {
	level := func(v float32) float32 { return min(max(float32(v/l.Scale)+float32(l.Zero), 0), 255) }
	to := Clamp{Hi: 255}
	if c.On {
		to.Lo, to.Hi = level(c.Lo), level(c.Hi)
	}
	to.On = to.Lo > 0.5 || to.Hi <= 254.5 || !(largest < 1<<30)
	return to
}

// Quantize stores floats as bytes, which are as many.
func (l Levels) Quantize(dst []byte, x []float32) { simd.Quantize(dst, x, 1/l.Scale, float32(l.Zero)) }

// Dequantize is the reverse.
func (l Levels) Dequantize(dst []float32, x []byte) {
	simd.Levels(dst, x, []float32{float32(l.Zero)}, []float32{l.Scale})
}

// Quantize turns the pixels of x, which have so many channels, into words.
func Quantize(r *parallel.Runner, l Levels, channels int, x, words []float32) {
	c := conversion{Levels: l, channels: channels, floats: x, words: words, parts: Parts(r, len(x), len(words))}
	parallel.For(r, c.parts, c)
}

// Dequantize is the reverse.
func Dequantize(r *parallel.Runner, l Levels, channels int, words, y []float32) {
	c := conversion{Levels: l, channels: channels, floats: y, words: words, parts: Parts(r, len(y), len(words)), back: true}
	parallel.For(r, c.parts, c)
}

type conversion struct {
	Levels
	channels, parts int
	floats, words   []float32
	back            bool
}

func (c *conversion) Do(part int, s *parallel.Scratch) {
	channels, padded := c.channels, 4*Words(c.channels)
	if channels == padded {
		channels, padded = 4, 4 // so that one long pixel can be divided too
	}
	lo, hi := span(part, c.parts, len(c.floats)/channels)
	floats, bytes := c.floats[lo*channels:hi*channels], simd.Bytes[uint8](c.words)[lo*padded:hi*padded]
	wide := floats
	if channels != padded {
		wide = s.Floats(len(bytes))
	}
	if c.back {
		c.Dequantize(wide, bytes)
	}
	if channels != padded && c.back {
		simd.CopyRows(floats, channels, wide, padded, hi-lo, channels)
	} else if channels != padded {
		clear(wide)
		simd.CopyRows(wide, padded, floats, channels, hi-lo, channels)
	}
	if !c.back {
		c.Quantize(bytes, wide)
	}
}

// QuantizePlanes is Quantize for n row-major images of up to four channels, as a network's input is.
// It reports whether they held only numbers.
func QuantizePlanes(r *parallel.Runner, l Levels, n, channels int, x, words []float32) bool {
	pixels := len(words) / n
	p := planes{l, channels, pixels, ints.CeilDiv(Parts(r, 2*len(x), len(words)), n), x, words, parallel.Held[atomic.Bool](r)}
	parallel.For(r, n*p.parts, p)
	return !p.metNaN.Swap(false)
}

type planes struct {
	Levels
	channels, pixels, parts int
	x, words                []float32
	metNaN                  *atomic.Bool
}

func (p *planes) Do(task int, _ *parallel.Scratch) {
	image := task / p.parts
	lo, hi := span(task%p.parts, p.parts, p.pixels)
	var x [4][]float32
	for c := range x {
		x[c] = p.x[(image*p.channels+min(c, p.channels-1))*p.pixels:][lo:hi]
		if c < p.channels && math.IsNaN(float64(simd.MaxOf(x[c]))) {
			p.metNaN.Store(true)
		}
	}
	simd.QuantizePlanes(p.words[image*p.pixels:][lo:hi], x, 1/p.Scale, float32(p.Zero))
}

// MaxPoolBytes is MaxPool on quantised images. The shape's Channels are the real ones.
func MaxPoolBytes(r *parallel.Runner, s PoolShape, n int, x, y []float32) {
	job := maxPool{sweep: s.window().sweep(n, Words(s.Channels), nil), x: x, y: y, bytes: true}
	job.parts = job.poolParts(r.Threads())
	parallel.For(r, job.parts, job)
}

// AvgPoolBytes is AvgPool likewise, for windows of at most MaxByteTerms taps that all count.
func AvgPoolBytes(r *parallel.Runner, s PoolShape, from, to Levels, n int, x, y []float32) {
	p := averaging{sweep: s.window().sweep(n, Words(s.Channels), nil), x: x, y: y, padding: from.zeros()}
	scale := float64(from.Scale) / float64(to.Scale)
	p.scale, p.shift = float32(scale/float64(s.KH*s.KW)), float32(scale*float64(simd.Centre()-int(from.Zero))+float64(to.Zero))
	p.clamp, p.parts = to.bounds(Clamp{}, 512*scale), p.poolParts(r.Threads())
	parallel.For(r, p.parts, p)
}

type averaging struct {
	sweep
	x, y                  []float32
	parts                 int
	padding, scale, shift float32
	clamp                 Clamp
}

func (p *averaging) Do(part int, s *parallel.Scratch) {
	cols := 4 * simd.Padded(p.channels)
	ones, q := s.Floats(cols), simd.Requantize{Scale: s.Floats(cols), Shift: s.Floats(cols)}
	for i := range 4 { // one row serves every tap
		simd.Fill(ones[i*simd.Lanes():][:simd.Lanes()], math.Float32frombits(1<<(8*i)))
	}
	repeat(ones, 4*simd.Lanes())
	simd.Fill(q.Scale, p.scale)
	simd.Fill(q.Shift, p.shift)
	lo, hi := span(part, p.parts, p.rows())
	st := p.stage(s, p.x, lo, hi, 0, p.channels, p.padding)
	stencil := simd.Stencil{Channels: p.channels, X: st.data, Rows: p.positions(s, &st), Taps: p.taps(s, &st, p.KW), Y: p.y[lo*p.ow*p.channels:], LDY: p.channels}
	stencil.WeighBytes(ones, 0, q, p.clamp)
}
