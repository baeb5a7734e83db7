package main

// dropout hashes each element's position. Its third operand is the numbers of the lanes.
func dropout(w *writer) {
	k := w.scalars(4)
	position, key, threshold, scale := k[0], k[1], k[2], k[3]
	lanes := w.vec()
	w.load(lanes, at(w.regOf(w.arg("p").plus(16)), 0), false)
	w.op(opAddInt, position, position, lanes)
	w.constant(lanes, uint32(w.lanes))
	zero := w.zeros()
	w.stream(2, 2, func(s step) {
		h, t := s.vec(), s.vec()
		s.copy(h, position)
		s.op(opAddInt, position, position, lanes)
		s.mix(h, t)
		s.op(opXor, h, h, key)
		s.mix(h, t)
		// Positive floats are ordered as their bits are, and these are all normal.
		s.shift(h, h, -2)
		s.constant(t, 1<<28)
		s.op(opAddInt, h, h, t)
		s.pick(t, h, lt, threshold, zero, scale)
		s.op(opMul, t, t, s.get(1))
		s.put(0, t)
	})
}

// mix is MurmurHash3's finaliser. It overwrites t.
func (w *writer) mix(h, t vec) {
	fold := func(bits int) {
		w.shift(t, h, -bits)
		w.op(opXor, h, h, t)
	}
	times := func(factor uint32) {
		w.constant(t, factor)
		w.op(opMulInt, h, h, t)
	}
	fold(16)
	times(0x85ebca6b)
	fold(13)
	times(0xc2b2ae35)
	fold(16)
}
