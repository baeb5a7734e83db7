package main

import "math"

func activations() []kernel {
	return []kernel{
		logistic("Sigmoid", false), logistic("SiLU", true),
		elementwise("HardSwish", 2, 4, 4, func(s step, k []vec) vec {
			x, y := s.get(1), s.vec()
			s.op(opAdd, y, x, k[0])
			s.clamp(y, k[1], k[2])
			s.op(opMul, y, y, k[3])
			s.op(opMul, y, y, x)
			return y
		}),
	}
}

// logistic describes the sigmoid, or x times it. One vector's chain of instructions is
// too long for a core to overlap with the next, so several advance side by side.
func logistic(name string, timesX bool) kernel {
	return named(name, "streamArgs", func(w *writer) {
		w.ragged(w.arg("cols"))
		pointers, left := w.operands(2), w.regOf(w.arg("cols"))
		steps := make([]step, (w.registers-2)/4)
		for slot := range steps {
			steps[slot] = step{w, pointers, slot, false}
		}
		size := imm(len(steps) * w.bytes())
		w.unless(left, lt, size, func() {
			w.repeat(func() {
				w.sigmoids(steps, timesX)
				w.plus(pointers[0], size)
				w.plus(pointers[1], size)
				w.minus(left, size)
			}, left, gt, size-1)
		})
		w.sweep(pointers, left, 1, func(s step) { w.sigmoids([]step{s}, timesX) })
	})
}

// sigmoids splits e⁻ˣ into 2ⁿe⁻ʳ, where r = x + n ln 2. Padé's approximant to e⁻ʳ is
// (even-odd) / (even+odd), and its division is the one that the sigmoid needs anyway.
func (w *writer) sigmoids(steps []step, timesX bool) {
	const round = 3<<22 + 127 // adding it leaves n+127 in the low bits
	type lane struct {
		step
		r, power, even, odd vec
	}
	var lanes []lane
	for _, s := range steps {
		lanes = append(lanes, lane{s, s.get(1), w.vec(), w.vec(), w.vec()})
	}
	a, b := w.vec(), w.vec()
	each := func(body func(lane), constants ...float64) {
		for i, c := range constants {
			w.set([]vec{a, b}[i], c)
		}
		for _, l := range lanes {
			body(l)
		}
	}
	each(func(l lane) { w.clamp(l.r, a, b) }, -89, 40) // 2ⁿ is infinite at one end, and negligible at the other
	each(func(l lane) { w.fms(w.set(l.power, round), l.r, a) }, math.Log2E)
	each(func(l lane) { w.op(opSub, l.odd, l.power, a) }, round)
	each(func(l lane) { w.fma(l.r, l.odd, a) }, ln2High)
	each(func(l lane) { w.fma(l.r, l.odd, a) }, ln2Low)
	each(func(l lane) {
		w.op(opMul, b, l.r, l.r)
		w.fma(w.set(l.even, 1), b, a)
	}, 1./10)
	each(func(l lane) { w.fma(w.set(l.odd, 1./2-1./12), l.even, a) }, 1./12) // ½ + r²/120
	each(func(l lane) {
		w.copy(b, l.even)
		w.fms(b, l.odd, l.r)
		w.fma(l.even, l.odd, l.r)
		w.shift(l.power, l.power, 23)
		w.copy(l.odd, l.even)
		w.fma(l.odd, l.power, b)
	})
	each(func(l lane) {
		w.op(opDiv, l.even, l.even, l.odd)
		if timesX {
			w.load(l.r, at(l.pointers[1], l.slot*w.bytes()), l.part)
			w.op(opMul, l.even, l.even, l.r)
		}
		l.put(0, l.even)
	})
}
