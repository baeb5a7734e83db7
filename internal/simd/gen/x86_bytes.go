package main

import (
	"fmt"
	"strings"
)

func (v vec) xmm() string { return fmt.Sprint("X", int(v)) }
func (v vec) ymm() string { return fmt.Sprint("Y", int(v)) }

func (x x86) affine(d, scale, shift, _ vec) { x.emit("VFMADD213PS", shift, scale, d) }
func (x x86) toInt(d, a vec)                { x.emit("VCVTPS2DQ", a, d) }
func (x x86) centre(_, _ vec)               {}
func (x x86) dotConstant(k vec)             { x.constant(k, 0x00010001) }

func (x x86) widenLow(d vec) { x.emit("VPMOVZXBD", d.xmm(), d) }

// orders transposes 4×4 things, then 2×4, then 4×2, and then 2×4 pairs. Last come the even numbers.
const orders = `DATA orders<>+0(SB)/8, $0x0d0905010c080400
DATA orders<>+8(SB)/8, $0x0f0b07030e0a0602
DATA orders<>+16(SB)/8, $0x0703060205010400
DATA orders<>+24(SB)/8, $0x0705030106040200
DATA orders<>+32(SB)/8, $0x0b0a030209080100
DATA orders<>+40(SB)/8, $0x0f0e07060d0c0504
DATA orders<>+48(SB)/8, $0x0e0c0a0806040200
DATA orders<>+56(SB)/8, $0x1e1c1a1816141210
GLOBL orders<>(SB), RODATA|NOPTR, $64
`

func (x x86) packOrder(d vec, interleaved bool) {
	if interleaved {
		x.emit(x.choose("VBROADCASTI128", "VBROADCASTI32X4"), "orders<>(SB)", d)
	} else {
		x.emit("VPMOVZXBD", x.choose("orders<>+16(SB)", "orders<>(SB)"), d)
	}
}

// pack's instructions keep within 128 bits, which leaves a word from each vector in each such part.
func (x x86) pack(v []vec, order vec, interleaved bool) {
	last, upper := len(v)-1, v[0]
	x.emit("VPACKSSDW", v[min(1, last)], v[0], v[0])
	if last > 1 {
		upper = v[2]
		x.emit("VPACKSSDW", v[last], upper, upper)
	}
	x.emit("VPACKUSWB", upper, v[0], v[0])
	if interleaved {
		x.emit("VPSHUFB", order, v[0], v[0])
	} else {
		x.emit("VPERMD", v[0], order, v[0])
	}
}

func (x x86) storeQuarters(m mem, s vec, first, count int) {
	switch {
	case !x.wide:
		x.emit([...]string{1: "VMOVQ", 2: "VMOVDQU"}[count], s.xmm(), m)
	case count == 4:
		x.store(m, s, false)
	case count == 3:
		x.storeQuarters(m, s, 0, 2)
		x.storeQuarters(m.plus(32), s, 2, 1)
	case first == 0:
		x.emit("VMOVUPS", [...]string{1: s.xmm(), 2: s.ymm()}[count], m)
	default:
		x.emit([...]string{1: "VEXTRACTI32X4", 2: "VEXTRACTI64X4"}[count], imm(first/count), s, m)
	}
}

func (x x86) dot(d, a, b vec, _ bool) { x.vnni("VPDPBUSD", 0x50, d, a, b) }
func (x x86) dotShorts(d, a, b vec)   { x.vnni("VPDPWSSD", 0x52, d, a, b) }

// vnni encodes AVX-VNNI's form itself, since Go's assembler has only AVX-512's. The comment
// is what a disassembler must print.
func (x x86) vnni(name string, opcode, d, a, b vec) {
	if x.wide {
		x.emit(name, b, a, d)
		return
	}
	prefix := 0xc4 | (^d>>3&1<<7|1<<6|^b>>3&1<<5|2)<<8 | (^a&15<<3|1<<2|1)<<16 | opcode<<24
	x.emit("LONG", fmt.Sprintf("$%#08x; BYTE $%#02x // {vex} %s %%ymm%d, %%ymm%d, %%ymm%d", int(prefix), int(0xc0|d&7<<3|b&7), strings.ToLower(name), b, a, d))
}

func (x x86) dotPairs(d, a, b, ones vec, temps []vec) {
	x.emit("VPMADDUBSW", b, a, temps[0])
	x.emit("VPMADDWD", ones, temps[0], temps[0])
	x.op(opAddInt, d, d, temps[0])
}

func (x x86) pairShorts(d, a, b, temp vec) {
	x.emit("VPMADDWD", b, a, temp)
	x.op(opAddInt, d, d, temp)
}

func (x x86) shortOrder(d vec, interleaved bool) {
	if interleaved {
		x.emit(x.choose("VBROADCASTI128", "VBROADCASTI32X4"), "orders<>+32(SB)", d)
	} else if x.wide {
		x.emit("VPMOVZXBQ", "orders<>+24(SB)", d)
	}
}

// packShorts is pack for two vectors into signed 16-bit numbers, with shortOrder's vector.
func (x x86) packShorts(a, b, order vec, interleaved bool) {
	x.emit("VPACKSSDW", b, a, a)
	switch {
	case interleaved:
		x.emit("VPSHUFB", order, a, a)
	case x.wide:
		x.emit("VPERMQ", a, order, a)
	default:
		x.emit("VPERMQ", imm(0xd8), a, a)
	}
}
