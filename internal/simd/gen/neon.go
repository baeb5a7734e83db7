package main

import (
	"fmt"
	"strings"
)

// neon is arm64's Advanced SIMD. It keeps three registers for itself.
type neon struct{ *listing }

const (
	neonTemp reg = 19 + iota
	neonAddress
	neonPart // bytes in a partial access
)

// emit writes an instruction whose operands are given in the assembler's order.
func (n neon) emit(name string, operands ...any) {
	text := make([]string, len(operands))
	for i, o := range operands {
		switch o := o.(type) {
		case reg:
			text[i] = fmt.Sprint("R", int(o))
		case imm:
			text[i] = fmt.Sprint("$", int(o))
		case mem:
			text[i] = fmt.Sprintf("%s(R%d)", o.displacement(), o.base)
			if o.index != args {
				text[i] += fmt.Sprintf("(R%d)", o.index)
			}
		default:
			text[i] = fmt.Sprint(o)
		}
	}
	n.ins(name, text...)
}

func (v vec) as(shape string) string { return fmt.Sprintf("V%d.%s", v, shape) }
func (v vec) float() string          { return fmt.Sprint("F", int(v)) }

// encodings holds the instructions that Go's assembler lacks, with every register field zero.
// A bare name takes three registers of four lanes.
var encodings = map[string]uint32{
	"fadd": 0x4e20d400, "fsub": 0x4ea0d400, "fmul": 0x6e20dc00, "fdiv": 0x6e20fc00,
	"faddp": 0x6e20d400, "fmax": 0x4e20f400, "fmin": 0x4ea0f400, "fcmge": 0x6e20e400, "fcmgt": 0x6ea0e400,
	"mul": 0x4ea09c00, "smax": 0x4ea06400, "smin": 0x4ea06c00, "sshll d.4s, a.4h, #0": 0x0f10a400,

	"fsqrt d.4s, a.4s": 0x6ea1f800, "scvtf d.4s, a.4s": 0x4e21d800, "fcvtns d.4s, a.4s": 0x4e21a800,
	"fmla d.4s, a.4s, b.s[0]": 0x4f801000,

	"sqxtn d.4h, a.4s": 0x0e614800, "sqxtn2 d.8h, a.4s": 0x4e614800, "sqxtun d.8b, a.8h": 0x2e212800, "sqxtun2 d.16b, a.8h": 0x6e212800,
	"smull d.8h, a.8b, b.8b": 0x0e20c000, "smull2 d.8h, a.16b, b.16b": 0x4e20c000, "sadalp d.4s, a.8h": 0x4e606800,
	"sdot d.4s, a.16b, b.16b": 0x4e809400, "sdot d.4s, a.16b, b.4b[0]": 0x4f80e000,
}

// word encodes an instruction. Its comment is what a disassembler must print.
func (n neon) word(form string, d, a, b vec) {
	text := form
	if !strings.Contains(form, " ") {
		text += " d.4s, a.4s, b.4s"
	}
	text = strings.NewReplacer(" d.", fmt.Sprintf(" v%d.", d), " a.", fmt.Sprintf(" v%d.", a), " b.", fmt.Sprintf(" v%d.", b)).Replace(text)
	n.emit("WORD", fmt.Sprintf("$%#08x // %s", encodings[form]|uint32(b)<<16|uint32(a)<<5|uint32(d), text))
}

// value brings a memory operand into a register.
func (n neon) value(s operand) operand {
	if m, ok := s.(mem); ok {
		n.move(neonTemp, m)
		return neonTemp
	}
	return s
}

// flat removes an address's index, which Go's assembler takes for no whole vector.
func (n neon) flat(m mem) mem {
	if m.index != args {
		n.emit("ADD", m.index, m.base, neonAddress)
		m.base, m.index = neonAddress, args
	}
	return m
}

func (n neon) move(d reg, s operand)  { n.emit("MOVD", s, d) }
func (n neon) spill(d mem, s reg)     { n.emit("MOVD", s, d) }
func (n neon) plus(d reg, s operand)  { n.emit("ADD", n.value(s), d) }
func (n neon) minus(d reg, s operand) { n.emit("SUB", n.value(s), d) }
func (n neon) mask(d reg, bits imm)   { n.emit("AND", bits, d) }
func (n neon) index(d, base, i reg)   { n.emit("ADD", fmt.Sprintf("R%d<<2", i), base, d) }
func (n neon) jump(to label)          { n.emit("B", to) }
func (n neon) ret()                   { n.emit("RET") }
func (n neon) setPart(bytes, _ reg)   { n.move(neonPart, bytes) }

// pause is a barrier, since most cores do nothing for YIELD.
func (n neon) pause() { n.emit("ISB", "$15") }

func (n neon) prefetch(m mem, level int) { n.emit("PRFM", n.flat(m), fmt.Sprintf("PLDL%dKEEP", level)) }

func (n neon) jumpIf(a reg, c cond, b operand, to label) {
	n.emit("CMP", n.value(b), a)
	n.emit([...]string{eq: "BEQ", ne: "BNE", lt: "BLT", le: "BLE", gt: "BGT"}[c], to)
}

func (n neon) load(d vec, m mem, part bool) {
	if !part && m.index != args && m.displacement() == "" {
		const indexed = 0x3ce06800
		n.emit("WORD", fmt.Sprintf("$%#08x // ldr q%d, [x%d, x%d]", indexed|int(m.index)<<16|int(m.base)<<5|int(d), d, m.base, m.index))
		return
	}
	if m = n.flat(m); !part {
		n.emit("FMOVQ", m, d.float())
		return
	}
	n.partial(m,
		func(name string) { n.emit(name, m, d.float()) },
		func() { n.emit("VLD1", at(neonTemp, 0), d.as("S[2]")) })
}

func (n neon) store(m mem, s vec, part bool) {
	if m = n.flat(m); !part {
		n.emit("FMOVQ", s.float(), m)
		return
	}
	n.partial(m,
		func(name string) { n.emit(name, s.float(), m) },
		func() { n.emit("VST1", s.as("S[2]"), at(neonTemp, 0)) })
}

// partial moves one, two or three floats: NEON has no masks.
func (n neon) partial(m mem, low func(name string), third func()) {
	low("FMOVS")
	n.emit("TBZ", imm(3), neonPart, "5(PC)")
	low("FMOVD")
	n.emit("TBZ", imm(2), neonPart, "3(PC)")
	n.emit("ADD", imm(m.offset+8), m.base, neonTemp)
	third()
}

func (n neon) storeFirst(m mem, s vec) { n.emit("FMOVS", s.float(), m) }
func (n neon) scalar(d vec, m mem)     { n.emit("FMOVS", m, d.float()) }
func (n neon) zero(d vec)              { n.emit("VMOVI", imm(0), d.as("B16")) }
func (n neon) copy(d, s vec)           { n.emit("VMOV", s.as("B16"), d.as("B16")) }
func (n neon) sqrt(d, a vec)           { n.word("fsqrt d.4s, a.4s", d, a, 0) }
func (n neon) fma(d, a, b vec)         { n.emit("VFMLA", b.as("S4"), a.as("S4"), d.as("S4")) }
func (n neon) fms(d, a, b vec)         { n.emit("VFMLS", b.as("S4"), a.as("S4"), d.as("S4")) }
func (n neon) fmaScalar(d, a, s vec)   { n.word("fmla d.4s, a.4s, b.s[0]", d, a, s) }

func (n neon) splat(d vec, m mem) {
	n.scalar(d, m)
	n.emit("VDUP", d.as("S[0]"), d.as("S4"))
}

func (n neon) toFloat(d, a vec) { n.word("scvtf d.4s, a.4s", d, a, 0) }

func (n neon) widen(d vec, m mem) {
	n.scalar(d, m)
	n.widenLow(d)
}

func (n neon) narrow(m mem, s, _ vec, bytes int) {
	n.emit("VUZP1", s.as("H8"), s.as("H8"), s.as("H8"))
	if bytes == 2 {
		n.emit("FMOVD", s.float(), m)
		return
	}
	n.emit("VUZP1", s.as("B16"), s.as("B16"), s.as("B16"))
	n.storeFirst(m, s)
}

func (n neon) constant(d vec, bits uint32) {
	n.emit("MOVD", "$constants<>(SB)", neonTemp)
	n.load(d, at(neonTemp, 16*n.pooled(bits)), false)
}

func (n neon) op(o opcode, d, a, b vec) {
	switch o {
	case opAnd:
		n.emit("VAND", b.as("B16"), a.as("B16"), d.as("B16"))
	case opXor:
		n.emit("VEOR", b.as("B16"), a.as("B16"), d.as("B16"))
	case opMaxByte:
		n.emit("VUMAX", b.as("B16"), a.as("B16"), d.as("B16"))
	case opAddInt:
		n.emit("VADD", b.as("S4"), a.as("S4"), d.as("S4"))
	default:
		n.word([...]string{
			opAdd: "fadd", opSub: "fsub", opMul: "fmul", opDiv: "fdiv", opMax: "fmax", opMin: "fmin",
			opMulInt: "mul", opMaxInt: "smax", opMinInt: "smin",
		}[o], d, a, b)
	}
}

func (n neon) extreme(o opcode, d, a, b, _ vec) { n.op(o, d, a, b) }

func (n neon) shift(d, a vec, left int) {
	if left < 0 {
		n.emit("VUSHR", imm(-left), a.as("S4"), d.as("S4"))
	} else {
		n.emit("VSHL", imm(left), a.as("S4"), d.as("S4"))
	}
}

func (n neon) pick(d, a vec, c cond, b, yes, no vec) {
	n.word(map[cond]string{lt: "fcmgt", le: "fcmge"}[c], d, b, a)
	n.emit("VBSL", no.as("B16"), yes.as("B16"), d.as("B16"))
}

func (n neon) swap(d, a vec, lanes int) {
	if lanes == 1 {
		n.emit("VREV64", a.as("S4"), d.as("S4"))
	} else {
		n.emit("VEXT", imm(8), a.as("B16"), a.as("B16"), d.as("B16"))
	}
}

func (neon) pairOrder(func() vec) []vec      { return nil }
func (n neon) sumPairs(a, b, _ vec, _ []vec) { n.word("faddp", a, a, b) }
func (n neon) sumRows(a, b, t vec, _ int)    { n.sumPairs(a, b, t, nil) }

func (n neon) transpose(dst, ldd, src, lds reg, rows, cols int) {
	for v := range vec(rows) {
		n.load(v, at(src, 0), false)
		n.plus(src, lds)
	}
	zips := [...]string{"VZIP1", "VZIP2"}
	for i := range vec(4) {
		n.emit(zips[i/2], (i%2*2 + 1).as("S4"), (i % 2 * 2).as("S4"), (4 + i).as("S4"))
	}
	for i := range vec(cols) {
		n.emit(zips[i%2], (5 + i&2).as("D2"), (4 + i&2).as("D2"), i.as("D2"))
		n.store(at(dst, 0), i, false)
		n.plus(dst, ldd)
	}
}
