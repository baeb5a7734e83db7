package main

func (n neon) toInt(d, a vec)      { n.word("fcvtns d.4s, a.4s", d, a, 0) }
func (n neon) centre(a, k vec)     { n.op(opXor, a, a, k) }
func (n neon) dotConstant(k vec)   { n.constant(k, 0x80808080) }
func (n neon) packOrder(vec, bool) {}

func (n neon) affine(d, scale, shift, temp vec) {
	n.copy(temp, shift)
	n.fma(temp, d, scale)
	n.copy(d, temp)
}

func (n neon) widenLow(d vec) {
	n.emit("VUXTL", d.as("B8"), d.as("H8"))
	n.emit("VUXTL", d.as("H4"), d.as("S4"))
}

func (n neon) pack(v []vec, temp vec, interleaved bool) {
	for i, x := range v {
		n.word([]string{"sqxtn d.4h, a.4s", "sqxtn2 d.8h, a.4s"}[i%2], v[i&2], x, 0)
	}
	n.word("sqxtun d.8b, a.8h", v[0], v[0], 0)
	if len(v) > 2 {
		n.word("sqxtun2 d.16b, a.8h", v[0], v[2], 0)
	}
	for i := 0; interleaved && i < 2; i++ { // two perfect shuffles transpose 4×4 bytes
		n.swap(temp, v[0], 2)
		n.emit("VZIP1", temp.as("B16"), v[0].as("B16"), v[0].as("B16"))
	}
}

func (n neon) storeQuarters(m mem, s vec, _, count int) {
	n.emit([...]string{1: "FMOVS", 2: "FMOVD", 3: "FMOVD", 4: "FMOVQ"}[count], s.float(), m)
	if count == 3 {
		n.emit("ADD", imm(m.offset+8), m.base, neonTemp)
		n.emit("VST1", s.as("S[2]"), at(neonTemp, 0))
	}
}

func (n neon) dot(d, a, b vec, one bool) {
	if one {
		n.word("sdot d.4s, a.16b, b.4b[0]", d, b, a)
	} else {
		n.word("sdot d.4s, a.16b, b.16b", d, b, a)
	}
}

func (n neon) dotPairs(d, a, b, _ vec, temps []vec) {
	low, high := temps[0], temps[1]
	n.word("smull d.8h, a.8b, b.8b", low, a, b)
	n.word("smull2 d.8h, a.16b, b.16b", high, a, b)
	n.emit("VADDP", high.as("H8"), low.as("H8"), low.as("H8"))
	n.word("sadalp d.4s, a.8h", d, low, 0)
}
