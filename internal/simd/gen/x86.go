package main

import "fmt"

// x86 is AVX2 with FMA or, if wide, AVX-512. A partial access uses the mask in
// Y15 or K1.
type x86 struct {
	*listing
	wide bool
}

// BP and R15 are left alone.
var x86Registers = [...]string{"AX", "BX", "CX", "DX", "SI", "DI", "R8", "R9", "R10", "R11", "R12", "R13", "R14"}

// emit writes an instruction whose operands are given in the assembler's order.
func (x x86) emit(name string, operands ...any) {
	text := make([]string, len(operands))
	for i, o := range operands {
		switch o := o.(type) {
		case reg:
			text[i] = x86Registers[o]
		case vec:
			text[i] = fmt.Sprint(x.choose("Y", "Z"), int(o))
		case imm:
			text[i] = fmt.Sprint("$", int(o))
		case mem:
			text[i] = fmt.Sprintf("%s(%s)", o.displacement(), x86Registers[o.base])
			if o.index != args {
				text[i] += fmt.Sprintf("(%s*1)", x86Registers[o.index])
			}
		default:
			text[i] = fmt.Sprint(o)
		}
	}
	x.ins(name, text...)
}

func (x x86) choose(avx2, avx512 string) string {
	if x.wide {
		return avx512
	}
	return avx2
}

func (x x86) move(d reg, s operand)  { x.emit("MOVQ", s, d) }
func (x x86) spill(d mem, s reg)     { x.emit("MOVQ", s, d) }
func (x x86) plus(d reg, s operand)  { x.emit("ADDQ", s, d) }
func (x x86) minus(d reg, s operand) { x.emit("SUBQ", s, d) }
func (x x86) mask(d reg, bits imm)   { x.emit("ANDQ", bits, d) }
func (x x86) jump(to label)          { x.emit("JMP", to) }

func (x x86) prefetch(m mem, level int) { x.emit(fmt.Sprint("PREFETCHT", level-1), m) }

func (x x86) index(d, base, i reg) {
	x.emit("LEAQ", fmt.Sprintf("(%s)(%s*4)", x86Registers[base], x86Registers[i]), d)
}

func (x x86) jumpIf(a reg, c cond, b operand, to label) {
	x.emit("CMPQ", a, b)
	x.emit([...]string{eq: "JEQ", ne: "JNE", lt: "JLT", le: "JLE", gt: "JGT"}[c], to)
}

func (x x86) pause() { x.emit("PAUSE") }

func (x x86) ret() {
	x.emit("VZEROUPPER")
	x.emit("RET")
}

// setPart reads the mask from a window onto 64 bytes of ones and 64 of zeros.
func (x x86) setPart(bytes, temp reg) {
	x.emit("LEAQ", "masks<>+64(SB)", temp)
	x.minus(temp, bytes)
	if !x.wide {
		x.emit("VMOVUPS", at(temp, 0), "Y15")
		return
	}
	x.emit("VMOVUPS", at(temp, 0), "Z31")
	x.emit("VPMOVD2M", "Z31", "K1")
}

func (x x86) load(d vec, m mem, part bool) {
	switch {
	case !part:
		x.emit("VMOVUPS", m, d)
	case x.wide:
		x.emit("VMOVUPS.Z", m, "K1", d)
	default:
		x.emit("VMASKMOVPS", m, "Y15", d)
	}
}

func (x x86) store(m mem, s vec, part bool) {
	if part {
		x.emit(x.choose("VMASKMOVPS", "VMOVUPS"), s, x.choose("Y15", "K1"), m)
	} else {
		x.emit("VMOVUPS", s, m)
	}
}

func (x x86) storeFirst(m mem, s vec) { x.emit("VMOVSS", fmt.Sprint("X", int(s)), m) }
func (x x86) splat(d vec, m mem)      { x.emit("VBROADCASTSS", m, d) }
func (x x86) scalar(d vec, m mem)     { x.splat(d, m) }
func (x x86) zero(d vec)              { x.op(opXor, d, d, d) }
func (x x86) copy(d, s vec)           { x.emit("VMOVAPS", s, d) }
func (x x86) sqrt(d, a vec)           { x.emit("VSQRTPS", a, d) }
func (x x86) fma(d, a, b vec)         { x.emit("VFMADD231PS", b, a, d) }
func (x x86) fms(d, a, b vec)         { x.emit("VFNMADD231PS", b, a, d) }
func (x x86) fmaScalar(d, a, s vec)   { x.fma(d, a, s) }

// fmaSplat is fma with a float from memory in every lane. It needs AVX-512.
func (x x86) fmaSplat(d, a vec, m mem) { x.emit("VFMADD231PS.BCST", m, a, d) }

func (x x86) widen(d vec, m mem) { x.emit("VPMOVZXBD", m, d) }
func (x x86) toFloat(d, a vec)   { x.emit("VCVTDQ2PS", a, d) }

func (x x86) narrow(m mem, s, temp vec, bytes int) {
	if x.wide {
		x.emit([...]string{1: "VPMOVDB", 2: "VPMOVDW"}[bytes], s, m)
		return
	}
	low, high := fmt.Sprint("X", int(s)), fmt.Sprint("X", int(temp))
	x.emit("VEXTRACTI128", imm(1), s, high)
	x.emit("VPACKUSDW", high, low, low)
	if bytes == 2 {
		x.emit("VMOVDQU", low, m)
		return
	}
	x.emit("VPACKUSWB", low, low, low)
	x.emit("VMOVQ", low, m)
}

func (x x86) constant(d vec, bits uint32) {
	x.emit("VBROADCASTSS", fmt.Sprintf("constants<>+%d(SB)", 16*x.pooled(bits)), d)
}

func (x x86) op(o opcode, d, a, b vec) {
	x.emit([...]string{
		opAdd: "VADDPS", opSub: "VSUBPS", opMul: "VMULPS", opDiv: "VDIVPS", opMax: "VMAXPS", opMin: "VMINPS",
		opAnd: "VANDPS", opXor: "VXORPS", opAddInt: "VPADDD", opMulInt: "VPMULLD", opMaxInt: "VPMAXSD", opMinInt: "VPMINSD",
		opMaxByte: "VPMAXUB",
	}[o], b, a, d)
}

// extreme mends VMAXPS and VMINPS, which give b when either operand is NaN.
func (x x86) extreme(o opcode, d, a, b, temp vec) {
	const unordered = imm(3)
	if x.wide {
		x.emit("VCMPPS", unordered, a, a, "K2")
		x.op(o, temp, a, b)
		x.emit("VBLENDMPS", a, temp, "K2", d)
		return
	}
	x.emit("VCMPPS", unordered, a, a, temp)
	x.op(o, d, a, b)
	x.emit("VORPS", temp, d, d)
}

func (x x86) shift(d, a vec, left int) {
	if left < 0 {
		x.emit("VPSRLD", imm(-left), a, d)
	} else {
		x.emit("VPSLLD", imm(left), a, d)
	}
}

func (x x86) pick(d, a vec, c cond, b, yes, no vec) {
	predicate := map[cond]imm{lt: 0x11, le: 0x12}[c] // ordered and quiet
	if x.wide {
		x.emit("VCMPPS", predicate, b, a, "K2")
		x.emit("VBLENDMPS", yes, no, "K2", d)
		return
	}
	x.emit("VCMPPS", predicate, b, a, d)
	x.emit("VBLENDVPS", d, yes, no, d)
}

func (x x86) swap(d, a vec, lanes int) {
	const singles, pairs = imm(0xb1), imm(0x4e)
	switch {
	case lanes == 1:
		x.emit("VPERMILPS", singles, a, d)
	case lanes == 2:
		x.emit("VPERMILPS", pairs, a, d)
	case lanes == 8:
		x.emit("VSHUFF32X4", pairs, a, a, d)
	case x.wide:
		x.emit("VSHUFF32X4", singles, a, a, d)
	default:
		x.emit("VPERM2F128", imm(1), a, a, d)
	}
}

func (x x86) pairOrder(take func() vec) []vec {
	if !x.wide {
		return nil
	}
	even, odd := take(), take()
	x.emit("VPMOVZXBD", "orders<>+48(SB)", even)
	x.constant(odd, 1)
	x.op(opAddInt, odd, odd, even)
	return []vec{even, odd}
}

func (x x86) sumPairs(a, b, temp vec, order []vec) {
	if !x.wide {
		x.emit("VHADDPS", b, a, a)
		x.emit("VPERMPD", imm(0xd8), a, a)
		return
	}
	x.copy(temp, a)
	x.emit("VPERMT2PS", b, order[0], temp)
	x.emit("VPERMT2PS", b, order[1], a)
	x.op(opAdd, a, a, temp)
}

func (x x86) sumRows(a, b, temp vec, rows int) {
	switch {
	case rows <= 2:
		width := [...]string{1: "PS", 2: "PD"}[rows]
		x.emit("VUNPCKL"+width, b, a, temp)
		x.emit("VUNPCKH"+width, b, a, a)
	case x.wide:
		x.emit("VSHUFF32X4", imm(0x88), b, a, temp)
		x.emit("VSHUFF32X4", imm(0xdd), b, a, a)
	default:
		x.emit("VPERM2F128", imm(0x20), b, a, temp)
		x.emit("VPERM2F128", imm(0x31), b, a, a)
	}
	x.op(opAdd, a, a, temp)
}

// transpose takes 8×8 squares on both tiers. Loading half-rows side by side
// leaves two 4×4 transposes and no shuffle across the halves.
func (x x86) transpose(dst, ldd, src, lds reg, rows, cols int) {
	x.wide = false
	for row := range rows {
		for half := range (cols + 3) / 4 {
			v := vec(4*half + row%4)
			if row < 4 {
				x.emit("VMOVUPS", at(src, 16*half), fmt.Sprint("X", int(v)))
			} else {
				x.emit("VINSERTF128", imm(1), at(src, 16*half), v, v)
			}
		}
		x.plus(src, lds)
	}
	for v := vec(0); int(v) < cols; v += 4 {
		x.emit("VUNPCKLPS", v+1, v, vec(8))
		x.emit("VUNPCKLPS", v+3, v+2, vec(9))
		x.emit("VUNPCKHPS", v+1, v, vec(10))
		x.emit("VUNPCKHPS", v+3, v+2, vec(11))
		for i, name := range []string{"VUNPCKLPD", "VUNPCKHPD", "VUNPCKLPD", "VUNPCKHPD"}[:min(cols-int(v), 4)] {
			x.emit(name, vec(9+i&2), vec(8+i&2), v)
			x.store(at(dst, 0), v, false)
			x.plus(dst, ldd)
		}
	}
}
