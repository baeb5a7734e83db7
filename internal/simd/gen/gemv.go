package main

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
	}
}
