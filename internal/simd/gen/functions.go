package main

import (
	"math"
	"slices"
)

func functions() []kernel {
	function := func(name string, f func(*writer, vec) vec) kernel {
		return elementwise(name, 2, 0, 1, func(s step, _ []vec) vec { return f(s.writer, s.get(1)) })
	}
	return []kernel{
		function("Exp", (*writer).exp), function("Log", (*writer).log),
		function("Tanh", (*writer).tanh), function("Erf", (*writer).erf),
		elementwise("Pow", 3, 0, 1, pow),
		elementwise("ELU", 2, 1, 1, elu),
		named("Dropout", "streamArgs", dropout),
	}
}

// with sets d = a ∘ x.
func (w *writer) with(o opcode, d, a vec, x float64) {
	w.scope(func() { w.op(o, d, a, w.set(w.vec(), x)) })
}

// polynomial returns c[0] + c[1]x + c[2]x² + ...
func (w *writer) polynomial(x vec, c ...float64) vec {
	result := w.vec()
	w.scope(func() {
		pair := [2]vec{result, w.vec()}
		for i, coefficient := range slices.Backward(c) {
			w.set(pair[i%2], coefficient)
			if i < len(c)-1 {
				w.fma(pair[i%2], x, pair[1-i%2])
			}
		}
	})
	return result
}

// odd returns c[0]x + c[1]x³ + ...
func (w *writer) odd(x vec, c ...float64) vec {
	y := w.vec()
	w.op(opMul, y, x, x)
	w.scope(func() { w.op(opMul, y, x, w.polynomial(y, c...)) })
	return y
}

// ln 2 in two parts, the first short enough that its multiples are exact.
const (
	ln2High = 355.0 / 512
	ln2Low  = math.Ln2 - ln2High
)

// exp overwrites x with 2ⁿ⁻¹ · 2eʳ, where x = n ln 2 + r.
func (w *writer) exp(x vec) vec {
	w.scope(func() {
		t, half, n := w.vec(), w.vec(), w.vec()
		w.octaves(n, half, x, t)
		w.fms(x, n, w.set(t, ln2Low))
		w.op(opMul, x, half, w.polynomial(x, 2, 2, 1, 2./6, 2./24, 2./120, 2./720, 2./5040))
	})
	return x
}

// octaves takes n·ln2High from x, exactly, for the n that is nearest to x / ln 2, and sets half
// to 2ⁿ⁻¹. Halving keeps n = 128 in range, and gives zero before eˣ is denormal. It overwrites t.
func (w *writer) octaves(n, half, x, t vec) {
	const round = 3<<22 + 126 // adding it leaves n+126 in the low bits
	w.clamp(x, w.set(t, -87.3), w.set(n, 89))
	w.fma(w.set(half, round), x, w.set(t, math.Log2E))
	w.with(opSub, n, half, round)
	w.fms(x, n, w.set(t, ln2High))
	w.shift(half, half, 23)
}

// split writes a positive x as 2ᵉ·m, with m in [√½, √2). It overwrites t and bias.
func (w *writer) split(m, e, x, t, bias vec) {
	const smallest, one, rootHalf = 0x1p-126, 0x3f800000, 0x3f3504f3
	w.with(opMul, e, x, 1<<23) // lifts a denormal
	w.pick(m, x, lt, w.set(t, smallest), e, x)
	w.scope(func() { w.pick(bias, x, lt, t, w.set(e, 1<<23+127+23), w.set(w.vec(), 1<<23+127)) })
	integer := func(o opcode, v vec, bits uint32) {
		w.constant(t, bits)
		w.op(o, v, v, t)
	}
	integer(opAddInt, m, one-rootHalf)
	w.shift(e, m, -23)
	integer(opAddInt, e, math.Float32bits(1<<23))
	w.op(opSub, e, e, bias)
	integer(opAnd, m, 1<<23-1)
	integer(opAddInt, m, rootHalf)
}

// log splits x, and sums the series of 2 atanh((m-1)/(m+1)).
func (w *writer) log(x vec) vec {
	t, m, e := w.vec(), w.vec(), w.vec()
	w.split(m, e, x, t, w.vec())
	w.with(opAdd, t, m, 1)
	w.with(opSub, m, m, 1)
	w.op(opDiv, m, m, t)
	y := w.odd(m, 2, 2./3, 2./5, 2./7, 2./9)
	w.fma(y, e, w.set(t, ln2Low))
	w.fma(y, e, w.set(t, ln2High))

	zero := w.zeros()
	w.pick(m, x, le, zero, w.set(t, math.Inf(-1)), y)
	w.pick(e, x, lt, zero, w.set(t, math.NaN()), m)
	w.pick(y, x, lt, w.set(t, math.Inf(1)), e, x)
	return y
}

// saturating returns an odd function: series near zero, where the other form
// would cancel, and 1 - tail(|x|) from |x| = limit on.
func (w *writer) saturating(x vec, limit float64, series []float64, tail func(a vec) vec) vec {
	a, y := w.abs(x), w.vec()
	w.op(opXor, x, x, a) // the sign
	near, far := w.odd(a, series...), tail(a)
	w.op(opSub, far, w.set(y, 1), far)
	w.pick(y, a, lt, w.set(y, limit), near, far)
	w.op(opXor, y, y, x)
	return y
}

func (w *writer) tanh(x vec) vec {
	series := []float64{1, -1. / 3, 2. / 15, -17. / 315, 62. / 2835, -1382. / 155925}
	return w.saturating(x, 0.35, series, func(a vec) vec {
		t := w.vec()
		w.op(opAdd, t, a, a)
		w.with(opAdd, t, w.exp(t), 1)
		w.op(opDiv, t, w.set(w.vec(), 2), t)
		return t
	})
}

// erf's tail is Abramowitz and Stegun's formula 7.1.26.
func (w *writer) erf(x vec) vec {
	const k = 2 / math.SqrtPi
	series := []float64{k, -k / 3, k / 10, -k / 42, k / 216, -k / 1320, k / 9360, -k / 75600}
	return w.saturating(x, 0.8, series, func(a vec) vec {
		t, bell := w.polynomial(a, 1, 0.3275911), w.vec()
		w.op(opDiv, t, w.set(bell, 1), t)
		w.zero(bell)
		w.fms(bell, a, a)
		w.exp(bell)
		w.op(opMul, t, bell, w.polynomial(t, 0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429))
		return t
	})
}

// elu takes eˣ - 1 from its series near zero, where the difference would cancel.
func elu(s step, k []vec) vec {
	x, far, y := s.get(1), s.vec(), s.vec()
	near := s.polynomial(x, 0, 1, 1./2, 1./6, 1./24, 1./120, 1./720, 1./5040)
	s.copy(far, x)
	s.with(opSub, far, s.exp(far), 1)
	s.pick(y, x, lt, s.set(y, -0.35), far, near)
	s.op(opMul, near, y, k[0])
	s.pick(y, x, lt, s.zeros(), near, x)
	return y
}
