package main

import "fmt"

func products() []kernel {
	var all []kernel
	for f, name := range formatNames {
		for vectors := 1; vectors <= 4; vectors++ {
			for rows := 1; rows <= tileRows; rows++ {
				all = append(all, kernel{
					symbol: fmt.Sprintf("product%s%dx%dv", name, rows, vectors), argType: "productArgs",
					body: func(w *writer) { product{writer: w, format: format(f)}.write(rows, vectors) },
					exists: func(t *target) bool {
						heights := t.heights(format(f))
						return vectors <= len(heights) && rows <= heights[vectors-1]
					},
				})
			}
		}
	}
	all[0].constant = "Product"
	return all
}

// A tile is a block of results in registers, by row and vector.
type tile [][]vec

func (t tile) each(f func(v vec)) {
	for _, row := range t {
		for _, v := range row {
			f(v)
		}
	}
}

// product writes the kernel for one size of register tile. Its main loop has a
// pointer for each row of A and one offset that they share, so it spends two
// additions a term whatever the strides are. That takes most of x86's
// registers: the outer loops count in memory.
type product struct {
	*writer
	format                  format
	rows                    []reg
	offset, step, b, ldb    reg
	ahead                   reg // zero if this tile does not fetch the next panel
	tiles, done, row        mem // tiles left; offset into C; place in A or its table
	tap, tapsLeft, stop, to mem
}

func (p product) write(rows, vectors int) {
	p.ragged(p.arg("part"))
	p.rows = several(rows, p.reg)
	p.offset, p.step, p.b, p.ldb = p.reg(), p.reg(), p.reg(), p.reg()
	if 1 < rows && rows < tileRows {
		p.ahead = p.regOf(p.arg("ahead"))
	}
	for i, v := range []*mem{&p.tiles, &p.done, &p.row, &p.tap, &p.tapsLeft, &p.stop, &p.to} {
		*v = p.variable(2 + i)
	}
	t, start := p.offset, p.label()
	batches := rows == p.heights(p.format)[vectors-1] && !p.format.ofBytes()
	across := p.format == floats && vectors == len(p.target.tiles)
	if batches {
		p.own(9, t, "b", "bias", "a", "c", "add", "more")
	} else if across {
		p.own(9, t, "b", "bias")
	}
	p.here(start)
	p.assign(p.tiles, p.arg("tiles"), t)
	p.move(t, imm(0))
	p.spill(p.done, t)
	p.spill(p.row, t)

	// A small tile would wait on its own sums, so it keeps several sets. For floats that changes
	// the order of a sum, which must not depend on how rows are cut: only a sole row does it.
	sets := 1
	for sets < unroll && (p.format == floats && rows == 1 || p.format != floats && sets*rows*vectors < 5) {
		sets *= 2
	}
	p.repeat(func() {
		p.locate()
		p.fetchAddend(vectors)
		sums := several(sets, func() tile {
			return several(rows, func() []vec { return several(vectors, p.zeros) })
		})
		p.scope(func() { p.accumulate(sums) })
		add := opAdd
		if p.format != floats {
			add = opAddInt
		}
		for _, set := range sums[1:] {
			for i, row := range set {
				for j, v := range row {
					p.op(add, sums[0][i][j], sums[0][i][j], v)
				}
			}
		}
		p.output(sums[0])
		p.minus(t, p.arg("c"))
		p.spill(p.done, t)
		if across {
			p.ifSet(p.b, p.arg("across"), func() { p.nextPanel(vectors) })
		}
		p.bump(p.tiles, imm(-1), t)
	}, t, ne, imm(0))
	if batches {
		p.nextOfBatch(start)
	}
}

// nextOfBatch moves the arguments on and starts again, if the call has more products.
func (p product) nextOfBatch(start label) {
	t := p.offset
	p.ifSet(t, p.arg("more"), func() {
		p.bump(p.arg("more"), imm(-1), t)
		p.bump(p.arg("a"), p.arg("batchA"), t)
		p.bump(p.arg("c"), p.arg("batchC"), t)
		p.ifSet(t, p.arg("add"), func() { p.bump(p.arg("add"), p.arg("batchC"), t) })
		p.bump(p.arg("b"), p.arg("batchB"), t)
		if p.ahead != 0 {
			p.move(p.ahead, t)
			p.plus(p.ahead, p.arg("batchB"))
		}
		p.jump(start)
	})
}

// nextPanel makes the next tile the one beside the last, and not below it. b holds how far B moves.
func (p product) nextPanel(vectors int) {
	t := p.offset
	p.bump(p.arg("b"), p.b, t)
	p.bump(p.done, p.arg("backC"), t)
	p.move(t, imm(0))
	p.spill(p.row, t)
	p.ifSet(t, p.arg("bias"), func() { p.bump(p.arg("bias"), imm(vectors*p.bytes()), t) })
}

// output scales a tile's sums and stores them. It leaves offset at the end of the tile in C.
func (p product) output(sums tile) {
	switch {
	case p.format == floats:
		p.ifSet(p.offset, p.arg("scale"), func() {
			alpha := p.splatOf(p.arg("alpha"))
			sums.each(func(v vec) { p.op(opMul, v, v, alpha) })
		})
	case p.format.ofShorts():
		p.rescale(sums)
	default:
		p.move(p.offset, p.arg("scales"))
		p.move(p.step, p.arg("shifts"))
		p.dequantize(sums, p.offset, p.step)
	}
	out := output{p: p.offset, stride: p.ldb, offset: p.step, base: p.arg("c")}
	p.move(out.stride, p.arg("ldc"))
	p.move(out.offset, p.done)
	with := func(finish func(tile, output, bool)) func() {
		return func() {
			p.move(p.b, p.arg("part"))
			p.either(p.b, eq, imm(0), func() { finish(sums, out, false) }, func() { finish(sums, out, true) })
		}
	}
	if !p.format.ofBytes() {
		with(p.finish)()
		return
	}
	p.move(p.b, p.arg("narrow"))
	p.either(p.b, eq, imm(0), with(p.finish), with(p.finishBytes))
}

// locate points at the tile's rows of A.
func (p product) locate() {
	table, a, row := p.offset, p.b, p.step
	p.move(table, p.arg("rows"))
	p.move(a, p.arg("a"))
	p.move(row, p.row)
	p.either(table, eq, imm(0), func() {
		p.move(p.ldb, p.arg("lda"))
		for _, r := range p.rows {
			p.move(r, a)
			p.plus(r, row)
			p.plus(row, p.ldb)
		}
	}, func() {
		p.plus(table, row)
		p.gather(p.rows, a, table)
		p.plus(row, imm(8*len(p.rows)))
	})
	p.spill(p.row, row)
}

// gather points rows at the elements of base that a table lists.
func (w *writer) gather(rows []reg, base, table reg) {
	for i, r := range rows {
		w.move(r, at(table, 8*i))
		w.index(r, base, r)
	}
}

// fetchAddend has Add on its way to the cache while the sums are made.
func (p product) fetchAddend(vectors int) {
	p.ifSet(p.b, p.arg("add"), func() {
		p.plus(p.b, p.done)
		p.move(p.ldb, p.arg("ldc"))
		width := vectors * p.bytes()
		if p.format.ofBytes() { // the addend is usually bytes too
			width /= 4
		}
		for range p.rows {
			for line := 0; line < width; line += 64 {
				p.prefetch(at(p.b, line), 2)
			}
			if width >= 32 {
				p.prefetch(at(p.b, width-8), 2) // a row need not start on a line
			}
			p.plus(p.b, p.ldb)
		}
	})
}

// prefetchRuns takes a step through each run of memory that the caller uses next.
func (p product) prefetchRuns(line, end reg) {
	for i := range 2 {
		p.ifSet(end, p.arg("prefetchStep").plus(8*i), func() {
			p.move(line, p.variable(i))
			p.plus(end, line)
			p.spill(p.variable(i), end)
			p.repeat(func() {
				p.prefetch(at(line, 0), 2)
				p.plus(line, imm(64))
			}, line, ne, end)
		})
	}
}

func (p product) accumulate(sums []tile) {
	t, m := p.offset, p.multiplier(p.format)
	p.move(p.b, p.arg("b"))
	p.move(p.ldb, p.arg("ldb"))
	p.assign(p.tap, p.arg("taps"), t)
	p.assign(p.tapsLeft, p.arg("tapCount"), t)
	p.repeat(func() {
		if !p.format.ofBytes() {
			p.prefetchRuns(t, p.step)
		}
		p.move(p.step, p.arg("stepA"))
		for _, end := range [][2]mem{{p.stop, p.arg("unrolled")}, {p.to, p.arg("span")}} {
			p.move(t, end[1])
			p.plus(t, p.b)
			p.spill(end[0], t)
		}
		p.bump(p.tap, imm(8), t)
		p.move(t, at(t, -8))
		p.plus(t, t)
		p.plus(t, t)
		p.unless(p.b, eq, p.stop, func() {
			p.repeat(func() {
				if p.ahead != 0 {
					for line := 0; line < len(sums[0][0])*p.bytes(); line += 64 {
						p.prefetch(at(p.ahead, line), 2)
					}
					p.plus(p.ahead, p.arg("aheadStep"))
				}
				for i := range unroll {
					p.term(m, sums[i%len(sums)])
				}
			}, p.b, ne, p.stop)
		})
		p.unless(p.b, eq, p.to, func() {
			p.repeat(func() { p.term(m, sums[0]) }, p.b, ne, p.to)
		})
		if len(p.rows) == 1 && p.format == floats {
			p.plus(p.b, p.arg("rewind"))
		}
		p.bump(p.tapsLeft, imm(-1), t)
	}, t, ne, imm(0))
}

// term adds the outer product of a column of A and a row of B.
func (p product) term(m multiplier, sums tile) {
	p.scope(func() {
		b := several(len(sums[0]), p.vec)
		for j, v := range b {
			p.load(v, at(p.b, j*p.bytes()), false)
			if len(sums) == 1 { // one row does nothing but wait for B
				p.readAhead(at(p.b, j*p.bytes()), prefetchDistance)
			}
		}
		a := several(min(2, p.registers-int(p.vecs)), p.vec)
		for i, row := range sums {
			if x, ok := p.machine.(x86); ok && x.wide && p.format == floats && len(row) == 1 { // the loads would take as many slots as the sums
				x.fmaSplat(row[0], b[0], sum(p.rows[i], p.offset))
				continue
			}
			m.left(a[i%len(a)], sum(p.rows[i], p.offset))
			for j, v := range row {
				m.times(v, a[i%len(a)], b[j], true)
			}
		}
		p.plus(p.offset, p.step)
		p.plus(p.b, p.ldb)
	})
}

// An output says where a tile goes: offset bytes from base, in rows stride apart.
type output struct {
	p, stride, offset reg
	column            reg // offset into the bias; zero for none
	base              mem
}

// visit calls f with the address of each of t's vectors, relative to out.p,
// which ends past the last row. Only a row's last vector can be partial.
func (w *writer) visit(t tile, out output, part bool, f func(v vec, m mem, part bool)) {
	w.plus(out.p, out.offset)
	for _, row := range t {
		for j, v := range row {
			f(v, at(out.p, j*w.bytes()), part && j == len(row)-1)
		}
		w.plus(out.p, out.stride)
	}
}

func (w *writer) storeTile(t tile, out output, part bool) {
	w.move(out.p, out.base)
	w.visit(t, out, part, func(v vec, m mem, part bool) { w.store(m, v, part) })
}

// finish applies the arguments' bias, addend and clamp to t, and stores it.
func (w *writer) finish(t tile, out output, part bool) {
	w.ifSet(out.p, w.arg("bias"), func() {
		bias := w.vec()
		for j := range t[0] {
			w.load(bias, sum(out.p, out.column).plus(j*w.bytes()), part && j == len(t[0])-1)
			for _, row := range t {
				w.op(opAdd, row[j], row[j], bias)
			}
		}
	})
	w.ifSet(out.p, w.arg("add"), func() {
		addend := w.vec()
		w.visit(t, out, part, func(v vec, m mem, part bool) {
			w.load(addend, m, part)
			w.op(opAdd, v, v, addend)
		})
	})
	w.clampTile(t, out.p)
	w.storeTile(t, out, part)
}

func (w *writer) clampTile(t tile, temp reg) {
	w.ifSet(temp, w.arg("clamp"), func() {
		lo, hi := w.splatOf(w.arg("lo")), w.splatOf(w.arg("hi"))
		t.each(func(v vec) { w.clamp(v, lo, hi) })
	})
}
