package main

import (
	"fmt"
	"math"
)

func stencils() []kernel {
	var all []kernel
	family := func(name string, body func(stencil, bool), heights ...int) {
		for i, h := range heights {
			k := named(name, "stencilArgs", func(w *writer) { stencil{writer: w}.write(h, body) })
			if k.symbol += fmt.Sprint(h); i > 0 {
				k.constant = ""
			}
			all = append(all, k)
		}
	}
	family("Weigh", stencil.weigh, stencilHeights...)
	family("Largest", stencil.largest, stencilHeights...)
	family("LargestByte", stencil.largestByte, stencilHeights...)
	family("LargestGrad", func(s stencil, part bool) { s.largestGrad(part, false) }, 1)
	family("AddLargestGrad", func(s stencil, part bool) { s.largestGrad(part, true) }, 1)
	return all
}

// stencil writes a kernel that takes a few pixels at a time, one vector of
// channels after another.
type stencil struct {
	*writer
	rows                    []reg
	channel, offset, tap, p reg
	done, lastTap           mem // offset of the tile in y; end of the taps
}

func (s stencil) write(height int, body func(s stencil, part bool)) {
	s.ragged(s.arg("channels"))
	s.rows = several(height, s.reg)
	s.channel, s.offset, s.tap, s.p = s.reg(), s.reg(), s.reg(), s.reg()
	s.done, s.lastTap = s.variable(0), s.variable(1)
	tiles, table, whole, t := s.variable(2), s.variable(3), s.variable(4), s.p
	s.assign(tiles, s.arg("tiles"), t)
	s.assign(table, s.arg("rows"), t)
	s.move(t, imm(0))
	s.spill(s.done, t)
	s.move(t, s.arg("taps"))
	s.move(s.tap, s.arg("tapCount"))
	s.index(t, t, s.tap)
	s.index(t, t, s.tap)
	s.spill(s.lastTap, t)
	s.repeat(func() {
		s.move(t, s.arg("x"))
		s.move(s.tap, table)
		s.gather(s.rows, t, s.tap)
		s.bump(table, imm(8*height), t)
		s.across(s.channel, s.arg("channels"), whole, func(part bool) { body(s, part) })
		s.move(t, s.done)
		for range height {
			s.plus(t, s.arg("ldy"))
		}
		s.spill(s.done, t)
		s.bump(tiles, imm(-1), t)
	}, t, ne, imm(0))
}

// eachTap runs body with offset leading from a row to its tap.
func (s stencil) eachTap(body func()) {
	s.move(s.tap, s.arg("taps"))
	s.repeat(func() {
		s.move(s.offset, at(s.tap, 0))
		s.index(s.offset, s.channel, s.offset)
		body()
		s.plus(s.tap, imm(8))
	}, s.tap, ne, s.lastTap)
}

func (s stencil) output() output {
	s.move(s.tap, s.arg("ldy"))
	s.move(s.offset, s.done)
	s.plus(s.offset, s.channel)
	return output{p: s.p, stride: s.tap, offset: s.offset, column: s.channel, base: s.arg("y")}
}

func (s stencil) weigh(part bool) {
	sums := tile(several(len(s.rows), func() []vec { return []vec{s.zeros()} }))
	s.move(s.p, s.arg("w"))
	s.plus(s.p, s.channel)
	s.eachTap(func() {
		weight, x := s.vec(), s.vec()
		s.load(weight, at(s.p, 0), part)
		for i, row := range s.rows {
			s.load(x, sum(row, s.offset), part)
			s.fma(sums[i][0], x, weight)
		}
		s.plus(s.p, s.arg("ldw"))
	})
	s.finish(sums, s.output(), part)
}

func (s stencil) largest(part bool) {
	best := tile(several(len(s.rows), func() []vec { return []vec{s.set(s.vec(), math.Inf(-1))} }))
	s.eachTap(func() {
		x, temp := s.vec(), s.vec()
		for i, row := range s.rows {
			s.load(x, sum(row, s.offset), part)
			s.extreme(opMax, best[i][0], x, best[i][0], temp)
		}
	})
	s.storeTile(best, s.output(), part)
}

func (s stencil) largestByte(part bool) {
	best := tile(several(len(s.rows), func() []vec { return []vec{s.zeros()} }))
	s.eachTap(func() {
		x := s.vec()
		for i, row := range s.rows {
			s.load(x, sum(row, s.offset), part)
			s.op(opMaxByte, best[i][0], x, best[i][0])
		}
	})
	s.storeTile(best, s.output(), part)
}

// largestGrad finds dx in the argument w, and dy in add. Once a tap has taken
// the gradient, what is left of it is zero.
func (s stencil) largestGrad(part, accumulate bool) {
	out := s.output()
	y, left, zero := s.vec(), s.vec(), s.zeros()
	s.move(s.p, out.base)
	s.load(y, sum(s.p, out.offset), part)
	s.move(s.p, s.arg("add"))
	s.load(left, sum(s.p, out.offset), part)
	s.move(s.p, s.arg("w"))
	s.plus(s.p, s.rows[0])
	s.minus(s.p, s.arg("x"))
	s.eachTap(func() {
		x, dx, share := s.vec(), s.vec(), s.vec()
		s.load(x, sum(s.rows[0], s.offset), part)
		s.pick(share, x, lt, y, zero, left)
		if accumulate {
			s.load(dx, sum(s.p, s.offset), part)
			s.op(opAdd, share, share, dx)
		}
		s.store(sum(s.p, s.offset), share, part)
		s.pick(x, x, lt, y, left, zero)
		s.copy(left, x)
	})
}
