package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A machine writes one tier's instructions. Kernels are described against it,
// destination first. Addresses and counts are in bytes.
type machine interface {
	blockMachine
	scalarMachine

	move(d reg, s operand)
	spill(d mem, s reg)
	plus(d reg, s operand)
	minus(d reg, s operand)
	mask(d reg, bits imm)
	index(d, base, i reg) // d = base + 4i
	jumpIf(a reg, c cond, b operand, to label)
	jump(to label)
	prefetch(m mem, level int) // into cache 1 or 2
	pause()                    // in a loop that waits for another core
	ret()

	// setPart fixes how much of a vector a partial load or store covers, which
	// is less than all of it. A partial load zeroes the rest.
	setPart(bytes, temp reg)
	load(d vec, m mem, part bool)
	store(m mem, s vec, part bool)
	storeFirst(m mem, s vec)
	splat(d vec, m mem)
	constant(d vec, bits uint32)
	zero(d vec)
	copy(d, s vec)
	widen(d vec, m mem) // loads a byte into each lane
	// narrow stores lanes that each fit 1 or 2 bytes, and spoils s.
	narrow(m mem, s, temp vec, bytes int)
	toFloat(d, a vec)

	op(o opcode, d, a, b vec)
	extreme(o opcode, d, a, b, temp vec) // opMax or opMin, NaN if either is
	sqrt(d, a vec)
	shift(d, a vec, left int) // right, unsigned, if negative
	fma(d, a, b vec)          // d += a*b
	fms(d, a, b vec)          // d -= a*b
	// scalar loads one float for fmaScalar, which may be cheaper than a splat.
	scalar(d vec, m mem)
	fmaScalar(d, a, s vec)
	pick(d, a vec, c cond, b, yes, no vec) // d is neither yes nor no
	swap(d, a vec, lanes int)              // exchanges neighbouring groups of lanes
	// sumPairs sets a to the sums of its neighbouring lanes, and then b's. It needs pairOrder's vectors.
	sumPairs(a, b, temp vec, order []vec)
	pairOrder(take func() vec) []vec
	// sumRows is a faster sumPairs for a tree whose leaves are a row each. a and b have the unfinished sums of so many rows.
	sumRows(a, b, temp vec, rows int)
	// transpose moves a square from src to dst, advancing each past its rows. It loads
	// only so many rows, and stores only so many columns. Both are whole on their way, or four wide
	// if there are no more columns.
	transpose(dst, ldd, src, lds reg, rows, cols int)

	affine(d, scale, shift, temp vec) // d = d*scale + shift, fused
	toInt(d, a vec)                   // to the nearest, or the even one
	widenLow(d vec)                   // is widen from d's first bytes
	// pack saturates up to four vectors of integers into unsigned bytes in the first: one
	// vector after another, or interleaved. It spoils the others, and needs packOrder's vector.
	pack(v []vec, order vec, interleaved bool)
	packOrder(d vec, interleaved bool)
	storeQuarters(m mem, s vec, first, count int) // only AVX-512 has a first other than 0

	// dot adds to each lane of d the products of a's four bytes and b's signed ones. With
	// one, a is as scalar loads it. dotPairs does the same without a dot-product
	// instruction. Arm's multiply signed bytes only, so there centre takes 128 from a's.
	dot(d, a, b vec, one bool)
	dotPairs(d, a, b, k vec, temps []vec)
	centre(a, k vec)
	dotConstant(k vec) // for dotPairs and centre
}

type (
	reg     int // a general register; every machine has 13
	vec     int
	imm     int
	label   string
	operand any // reg, imm or mem
	cond    int
	opcode  int
)

// args holds the address of the kernel's arguments throughout.
const args reg = 0

type mem struct {
	base, index reg // args as the index means none
	field       string
	offset      int
}

func at(base reg, offset int) mem { return mem{base: base, offset: offset} }
func sum(base, index reg) mem     { return mem{base: base, index: index} }

func (m mem) plus(bytes int) mem {
	m.offset += bytes
	return m
}

// displacement formats the constant part of the address.
func (m mem) displacement() string {
	switch {
	case m.offset == 0:
		return m.field
	case m.field == "":
		return fmt.Sprint(m.offset)
	}
	return fmt.Sprintf("%s+%d", m.field, m.offset)
}

const (
	eq cond = iota
	ne
	lt // on vectors, false for NaN
	le // likewise
	gt
)

const (
	opAdd opcode = iota
	opSub
	opMul
	opDiv
	opMax // a must not be NaN; b may
	opMin // likewise
	opAnd
	opXor
	opAddInt
	opMulInt
	opMaxInt  // signed
	opMinInt  // likewise
	opMaxByte // unsigned
)

// A listing is an assembly file in the making.
type listing struct {
	strings.Builder
	constants []uint32
	origin    string // of the latest instruction
}

func (l *listing) ins(name string, operands ...string) {
	if from := origin(); from != "" && from != l.origin {
		l.origin = from
		fmt.Fprintf(l, "\t// %s\n", from)
	}
	fmt.Fprintln(l, strings.TrimRight("\t"+name+" "+strings.Join(operands, ", "), " "))
}

// pooled returns the place of a constant in the file's pool.
func (l *listing) pooled(bits uint32) int {
	if !slices.Contains(l.constants, bits) {
		l.constants = append(l.constants, bits)
	}
	return slices.Index(l.constants, bits)
}

// A writer describes one kernel: it hands out registers and shapes control flow.
type writer struct {
	machine
	*target
	argType string
	regs    reg
	vecs    vec
	labels  int
	copies  map[string]mem // of arguments that the kernel changes
}

func (w *writer) reg() reg {
	if w.regs++; w.regs >= 13 {
		panic("out of general registers")
	}
	return w.regs
}

func (w *writer) vec() vec {
	if w.vecs++; int(w.vecs) > w.registers {
		panic("out of vector registers")
	}
	return w.vecs - 1
}

func several[T any](n int, one func() T) []T {
	all := make([]T, n)
	for i := range all {
		all[i] = one()
	}
	return all
}

// scope frees the registers that body takes.
func (w *writer) scope(body func()) {
	regs, vecs := w.regs, w.vecs
	body()
	w.regs, w.vecs = regs, vecs
}

// arg addresses a field of the arguments.
func (w *writer) arg(name string) mem {
	if copied, ok := w.copies[name]; ok {
		return copied
	}
	return mem{field: w.argType + "_" + name}
}

// own copies arguments to the variables from first on, through t, and has arg address those. The
// kernel may then change them without the collector finding a pointer past its slice.
func (w *writer) own(first int, t reg, names ...string) {
	w.copies = map[string]mem{}
	for i, name := range names {
		w.assign(w.variable(first+i), w.arg(name), t)
		w.copies[name] = w.variable(first + i)
	}
}

// variable addresses a loop variable that has no register.
func (w *writer) variable(i int) mem { return w.arg("vars").plus(8 * i) }

func (w *writer) regOf(s operand) reg {
	r := w.reg()
	w.move(r, s)
	return r
}

func (w *writer) splatOf(m mem) vec {
	v := w.vec()
	w.splat(v, m)
	return v
}

func (w *writer) zeros() vec {
	v := w.vec()
	w.zero(v)
	return v
}

func (w *writer) set(d vec, x float64) vec {
	w.constant(d, math.Float32bits(float32(x)))
	return d
}

func (w *writer) label() label {
	w.labels++
	return label(fmt.Sprint("l", w.labels))
}

func (w *writer) here(l label) { fmt.Fprintf(w.out, "%s:\n", l) }

// unless runs body if the comparison is false.
func (w *writer) unless(a reg, c cond, b operand, body func()) {
	end := w.label()
	w.jumpIf(a, c, b, end)
	w.scope(body)
	w.here(end)
}

// ifSet loads m into r and runs body if it is not zero.
func (w *writer) ifSet(r reg, m mem, body func()) {
	w.move(r, m)
	w.unless(r, eq, imm(0), body)
}

// either runs yes or no, as the comparison is true or false.
func (w *writer) either(a reg, c cond, b operand, yes, no func()) {
	end := w.label()
	w.unless(a, c, b, func() {
		no()
		w.jump(end)
	})
	w.scope(yes)
	w.here(end)
}

// repeat runs body, and again while the comparison is true.
func (w *writer) repeat(body func(), a reg, c cond, b operand) {
	top := w.label()
	w.here(top)
	w.scope(body)
	w.jumpIf(a, c, b, top)
}

// countDown runs body n ≥ 1 times, counting in n.
func (w *writer) countDown(n reg, body func()) {
	w.repeat(func() {
		body()
		w.minus(n, imm(1))
	}, n, ne, imm(0))
}

// bump adds s to the variable m, through t.
func (w *writer) bump(m mem, s operand, t reg) {
	w.move(t, m)
	w.plus(t, s)
	w.spill(m, t)
}

// assign copies one word of the arguments to another, through t.
func (w *writer) assign(d, s mem, t reg) {
	w.move(t, s)
	w.spill(d, t)
}

// ragged prepares partial loads and stores for the end of a run of that many bytes.
func (w *writer) ragged(bytes mem) {
	w.scope(func() {
		n := w.regOf(bytes)
		w.mask(n, imm(w.bytes()-1))
		w.setPart(n, w.reg())
	})
}

// across runs body for each vector in a run of bytes, whose offset is in at. It
// keeps the end of the whole vectors in the variable whole.
func (w *writer) across(at reg, bytes, whole mem, body func(part bool)) {
	w.move(at, bytes)
	w.mask(at, imm(-w.bytes()))
	w.spill(whole, at)
	w.move(at, imm(0))
	w.unless(at, eq, whole, func() {
		w.repeat(func() {
			body(false)
			w.plus(at, imm(w.bytes()))
		}, at, ne, whole)
	})
	w.unless(at, eq, bytes, func() { body(true) })
}

func (w *writer) clamp(v, lo, hi vec) {
	w.op(opMax, v, lo, v)
	w.op(opMin, v, hi, v)
}

// prefetchDistance is how far ahead to read a run of memory. Much further defeats the hardware's own prefetching.
const prefetchDistance = 512

// readAhead prefetches some bytes beyond m, once for each cache line of offsets.
func (w *writer) readAhead(m mem, bytes int) {
	if m.offset%64 == 0 {
		w.prefetch(m.plus(bytes), 1)
	}
}
