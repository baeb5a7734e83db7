package main

import "math"

// pow is exp(b·log|a|), which magnifies every error in the product by up to 88. So the
// logarithm and the product are each a pair hi + lo, of twice a float's precision.
func pow(s step, _ []vec) vec {
	a, b, y := s.get(1), s.get(2), s.vec()
	// An infinite exponent acts as any large even one.
	s.scope(func() { s.clamp(b, s.set(s.vec(), -0x1p100), s.set(s.vec(), 0x1p100)) })
	s.scope(func() {
		hi, lo := s.vec(), s.vec()
		s.scope(func() { s.longLog(hi, lo, s.abs(a)) })
		s.op(opMul, y, b, hi)
		excess := s.vec()
		s.copy(excess, y)
		s.fms(excess, b, hi)
		s.fms(excess, b, lo)
		s.scope(func() { s.pick(lo, s.abs(y), lt, s.set(hi, 100), excess, s.zeros()) })
		s.longExp(y, lo)
	})
	return s.signed(y, a, b)
}

// longLog sets hi + lo to the logarithm of x ≥ 0, as e ln 2 + 2 atanh(q) with q = (m-1)/(m+1).
// Where hi is not finite, lo is anything.
func (w *writer) longLog(hi, lo, x vec) {
	t, m, e, q := w.vec(), w.vec(), w.vec(), w.vec()
	w.split(m, e, x, t, q)
	w.with(opAdd, t, m, 1)
	w.with(opSub, m, m, 1)
	w.op(opDiv, q, m, t)
	// What the division and m+1 rounded away is (m-1 - 2q - q(m-1)) / (m+1).
	w.op(opAdd, hi, q, q)
	w.op(opSub, lo, m, hi)
	w.fms(lo, q, m)
	w.op(opDiv, lo, lo, t)
	w.op(opMul, t, q, q)
	w.fma(lo, lo, t) // times the slope of atanh
	w.op(opAdd, lo, lo, lo)
	w.op(opMul, q, q, t)
	w.scope(func() { w.fma(lo, q, w.polynomial(t, 2./3, 2./5, 2./7, 2./9, 2./11)) })
	w.fma(lo, e, w.set(t, ln2Low))

	w.with(opMul, e, e, ln2High)
	w.exactSum(m, e, hi)
	w.op(opAdd, lo, lo, hi)
	w.exactSum(q, m, lo)

	w.pick(m, x, le, w.zeros(), w.set(t, math.Inf(-1)), q)
	w.pick(hi, x, lt, w.set(t, math.Inf(1)), m, x)
}

// exactSum sets sum to large + small, and leaves in small what that rounded away. It overwrites large.
func (w *writer) exactSum(sum, large, small vec) {
	w.op(opAdd, sum, large, small)
	w.op(opSub, large, large, sum)
	w.op(opAdd, small, small, large)
}

// longExp overwrites x with exp(x - excess), adding the smallest terms first.
func (w *writer) longExp(x, excess vec) {
	r, half, n := w.vec(), w.vec(), w.vec()
	w.octaves(n, half, x, r)
	w.fma(excess, n, w.set(r, ln2Low))
	w.op(opSub, r, x, excess)
	w.op(opMul, n, r, r)
	w.fms(excess, n, w.polynomial(r, 1./2, 1./6, 1./24, 1./120, 1./720, 1./5040, 1./40320))
	w.op(opSub, x, x, excess)
	w.with(opAdd, x, x, 1)
	w.op(opAdd, x, x, x)
	w.op(opMul, x, x, half)
}

// signed turns y = |a|ᵇ into aᵇ.
func (w *writer) signed(y, a, b vec) vec {
	size, zero, t, u, v := w.abs(b), w.zeros(), w.vec(), w.vec(), w.vec()
	// Adding 2²³ rounds to a whole number, whose parity is then the last bit. From 2²⁴ on all are even.
	w.op(opMin, size, w.set(t, 1<<24), size)
	w.pick(u, size, lt, w.set(t, 1<<23), t, zero)
	w.op(opAdd, v, size, u)
	w.op(opSub, u, v, u)
	w.op(opSub, u, u, size)
	fraction := w.abs(u)
	w.shift(v, v, 31)
	w.op(opAnd, v, v, a)
	w.op(opXor, v, v, y)

	// A finite negative number has no fractional power.
	w.pick(u, a, lt, zero, w.set(t, math.NaN()), y)
	w.pick(t, w.set(t, math.Inf(-1)), lt, a, u, y)
	w.pick(y, zero, lt, fraction, t, v)

	// a⁰ and 1ᵇ are 1, even for NaN.
	w.pick(u, size, le, zero, w.set(t, 1), y)
	w.op(opSub, v, a, t)
	w.pick(y, w.abs(v), le, zero, t, u)
	return y
}
