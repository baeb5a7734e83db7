package main

import (
	"fmt"
	"slices"
)

// gemv describes a kernel that takes four rows of a matrix at a time. body gets
// pointers to the vector that runs along the rows and to the rows, and the
// address of each row's own element in the other vector.
func gemv(name string, body func(w *writer, pointers []reg, own func(f func(row int, m mem)))) kernel {
	return named(name, "gemvArgs", func(w *writer) {
		w.ragged(w.arg("cols"))
		a, down := w.regOf(w.arg("a")), w.regOf(w.arg("down"))
		w.countDown(w.regOf(w.arg("rows")), func() {
			pointers := []reg{w.regOf(w.arg("along")), w.regOf(a)}
			for range 3 {
				row := w.regOf(pointers[len(pointers)-1])
				w.plus(row, w.arg("quarterA"))
				pointers = append(pointers, row)
			}
			body(w, pointers, func(f func(int, mem)) {
				p := w.regOf(down)
				for row := range 4 {
					f(row, at(p, 0))
					w.plus(p, w.arg("quarterDown"))
				}
			})
			w.plus(a, w.arg("lda"))
			w.plus(down, imm(4))
		})
	})
}

func gemvs() []kernel {
	return []kernel{
		gemv("Dots", func(w *writer, pointers []reg, own func(func(int, mem))) {
			sums := several(4, func() []vec { return several(2, w.zeros) })
			w.sweep(pointers, w.regOf(w.arg("cols")), 2, func(s step) {
				x := s.get(0)
				for row := range sums {
					s.fma(sums[row][s.slot], x, s.get(1+row))
					s.readAhead(at(pointers[1+row], s.slot*s.bytes()), prefetchDistance)
				}
			})
			y := w.vec()
			own(func(row int, m mem) {
				w.scalar(y, m)
				w.op(opAdd, y, y, w.fold(opAdd, sums[row]))
				w.storeFirst(m, y)
			})
		}),
		gemv("Axpys", func(w *writer, pointers []reg, own func(func(int, mem))) {
			var x []vec
			own(func(_ int, m mem) { x = append(x, w.splatOf(m)) })
			w.sweep(pointers, w.regOf(w.arg("cols")), 4, func(s step) {
				y := s.get(0)
				for row, factor := range x {
					s.fma(y, factor, s.get(1+row))
				}
				s.put(0, y)
			})
		}),
		named("BriefDots", "gemvArgs", (*writer).briefDots),
	}
}

// briefDots takes as many rows as a vector has lanes, in a power of two of loads. With fewer
// loads than rows, the rows are dense, and a partial load is spread so that each has as many lanes.
func (w *writer) briefDots() {
	w.ragged(w.arg("cols"))
	a, lda, y, x := w.regOf(w.arg("a")), w.regOf(w.arg("lda")), w.regOf(w.arg("down")), w.vec()
	w.load(x, at(w.regOf(w.arg("along")), 0), false)
	order := w.pairOrder(w.vec)
	var sums func(loads int, dense, part bool) vec
	sums = func(loads int, dense, part bool) vec {
		if loads == 1 {
			v := w.vec()
			if w.load(v, at(a, 0), part); dense && part {
				w.machine.(x86).emit("VEXPANDPS.Z", v, "K2", v)
			}
			w.op(opMul, v, v, x)
			w.plus(a, lda)
			return v
		}
		upper := sums(loads/2, dense, part)
		w.scope(func() {
			if lower := sums(loads/2, dense, part); dense {
				w.sumPairs(upper, lower, w.vec(), order)
			} else {
				w.sumRows(upper, lower, w.vec(), loads/2)
			}
		})
		return upper
	}
	rows := func(loads int, part bool) {
		if part && loads < w.lanes {
			w.machine.(x86).emit("KMOVW", w.arg("spread"), "K2")
		}
		w.countDown(w.regOf(w.arg("rows")), func() {
			total, old := sums(loads, loads < w.lanes, part), w.vec()
			w.load(old, at(y, 0), false)
			w.op(opAdd, total, total, old)
			w.store(at(y, 0), total, false)
			w.plus(y, imm(w.bytes()))
		})
	}
	loads, cols := w.regOf(w.arg("loads")), w.regOf(w.arg("cols"))
	for n := 1; n <= w.lanes; n *= 2 {
		w.unless(loads, ne, imm(n), func() {
			if n == w.lanes || n > 2 && w.lanes == 16 {
				w.either(cols, eq, imm(w.bytes()), func() { rows(n, false) }, func() { rows(n, true) })
			} else {
				rows(n, false)
			}
		})
	}
}

// dotTiles has a kernel for each tile of dot products, up to four rows of a by four of b.
func dotTiles() []kernel {
	var all []kernel
	for rows := 1; rows <= 4; rows++ {
		for cols := 1; cols <= 4; cols++ {
			all = append(all, kernel{
				symbol: fmt.Sprintf("dotTile%dx%d", rows, cols), argType: "dotTileArgs",
				body:   func(w *writer) { w.dotTile(rows, cols) },
				exists: func(t *target) bool { return rows <= 2 || t.registers > 16 },
			})
		}
	}
	all[0].constant = "DotTile"
	return all
}

func (w *writer) dotTile(rows, cols int) {
	w.ragged(w.arg("terms"))
	b, c := w.regOf(w.arg("b")), w.regOf(w.arg("c"))
	w.countDown(w.regOf(w.arg("tiles")), func() {
		sums := tile(several(rows, func() []vec { return several(cols, w.zeros) }))
		w.scope(func() {
			left := []reg{w.regOf(w.arg("a"))}
			for range rows - 1 {
				row := w.regOf(left[len(left)-1])
				w.plus(row, w.arg("lda"))
				left = append(left, row)
			}
			right := several(cols, func() reg {
				row := w.regOf(b)
				w.plus(b, w.arg("ldb"))
				return row
			})
			w.sweep(slices.Concat(left, right), w.regOf(w.arg("terms")), 1, func(s step) {
				var x []vec
				for i := range rows {
					x = append(x, s.get(i))
				}
				for j := range cols {
					s.scope(func() {
						y := s.get(rows + j)
						for i := range rows {
							s.fma(sums[i][j], x[i], y)
						}
					})
				}
			})
		})
		y, out := w.vec(), w.regOf(c)
		for _, row := range sums {
			for j := range row {
				w.scalar(y, at(out, 4*j))
				w.op(opAdd, y, y, w.fold(opAdd, row[j:j+1]))
				w.storeFirst(at(out, 4*j), y)
			}
			w.plus(out, w.arg("ldc"))
		}
		w.plus(c, imm(4*cols))
	})
}
