package main

import (
	"math"
	"slices"
)

type matrix [][]float64

// reversed returns m with its columns in the other order.
func (m matrix) reversed() (r matrix) {
	for _, row := range m {
		r = append(r, slices.Clone(row))
		slices.Reverse(r[len(r)-1])
	}
	return r
}

const root2 = math.Sqrt2

// The matrices of F(4×4, 3×3), known in the literature as Bᵀ, G and A. Their rows
// are scaled to share factors, each of which takes a register.
var (
	inputMatrix = matrix{
		{1, 0, -2.5, 0, 1, 0}, {0, -root2, -2, root2 / 2, 1, 0}, {0, root2, -2, -root2 / 2, 1, 0},
		{0, -root2 / 2, -0.5, root2, 1, 0}, {0, root2 / 2, -0.5, -root2, 1, 0}, {0, 1, 0, -2.5, 0, 1},
	}
	filterMatrix = matrix{
		{1, 0, 0}, {-root2 / 3, -1. / 3, -root2 / 6}, {-root2 / 3, 1. / 3, -root2 / 6},
		{1. / 3, root2 / 3, 2. / 3}, {1. / 3, -root2 / 3, 2. / 3}, {0, 0, 1},
	}
	outputMatrix = matrix{
		{1, 0, 0, 0}, {root2, 1, root2 / 2, 0.5}, {root2, -1, root2 / 2, -0.5},
		{0.5, root2 / 2, 1, root2}, {0.5, -root2 / 2, 1, -root2}, {0, 0, 0, 1},
	}
)

func transforms() []kernel {
	describe := func(symbol string, t transform) kernel {
		return kernel{symbol: "winograd" + symbol, argType: "transformArgs", body: t.write}
	}
	all := []kernel{
		describe("Input", transform{m: inputMatrix, framed: true}),
		describe("Filter", transform{m: filterMatrix}),
		describe("Output", transform{m: outputMatrix, transposed: true}),
		describe("Factor", transform{m: outputMatrix, framed: true}),
		describe("FilterGrad", transform{m: filterMatrix.reversed(), transposed: true}),
		describe("ReversedFilter", transform{m: filterMatrix.reversed()}),
		describe("FinishOutput", transform{m: outputMatrix, transposed: true, finishing: true}),
		describe("NormalizedInput", transform{m: inputMatrix, framed: true, normalizing: true}),
		describe("NormalizedFactor", transform{m: outputMatrix, framed: true, normalizing: true}),
	}
	all[0].constant, all[6].constant, all[7].constant, all[8].constant = "Transform", "FinishOutput", "NormalizedInput", "NormalizedFactor"
	return all
}

// transform writes the kernel that multiplies a tile by m, or by its transpose,
// on both sides. Rows 1 and 2 of m, and 3 and 4, belong to points ±x and differ
// only in the sign of their odd columns, so each pair shares its work.
type transform struct {
	*writer
	m                     matrix
	transposed, finishing bool
	framed, normalizing   bool // it reads a part of each tile, whose rest is zero; it normalises that part
	factors               map[float64]vec
	held                  []vec // the first elements of the half-done tile, which spares their stores
}

func (t transform) write(w *writer) {
	t.writer, t.factors = w, map[float64]vec{}
	for _, c := range slices.Concat(t.m...) {
		c = math.Abs(c)
		if _, ok := t.factors[c]; !ok && c != 0 && c != 1 {
			t.factors[c] = t.set(t.vec(), c)
		}
	}
	in, out := t.sides()
	working := in + 3 // registers that multiply takes
	if t.finishing {
		working += 2
	}
	t.held = several(min(max(t.registers-int(t.vecs)-working, 0), in*out), t.vec)
	t.ragged(t.arg("channels"))
	src, dst, temp := t.regOf(t.arg("src")), t.regOf(t.arg("dst")), t.regOf(t.arg("temp"))
	channel := t.reg()
	if t.framed {
		t.minus(src, t.arg("skip"))
		t.own(1, channel, "left", "right")
	}
	t.countDown(t.regOf(t.arg("tiles")), func() {
		t.across(channel, t.arg("channels"), t.variable(0), func(part bool) {
			t.scope(func() { t.down(t.regOf(src), channel, temp, part) })
			t.scope(func() { t.along(t.regOf(dst), channel, temp, part) })
		})
		t.plus(src, t.arg("srcNext"))
		t.plus(dst, t.arg("dstNext"))
		if t.framed {
			t.bump(t.arg("left"), imm(-4), channel)
			t.bump(t.arg("right"), imm(-4), channel)
		}
	})
}

func (t transform) sides() (in, out int) {
	if t.transposed {
		return len(t.m), len(t.m[0])
	}
	return len(t.m[0]), len(t.m)
}

// down transforms the tile's columns into temp.
func (t transform) down(column, channel, temp reg, part bool) {
	in, out := t.sides()
	p, stride := t.reg(), t.regOf(t.arg("srcRow"))
	t.plus(column, channel)
	var ahead reg
	if t.framed {
		ahead = t.regOf(imm(0))
		t.index(ahead, ahead, stride)
	}
	columns := func(exists func(i int, yes, no func())) {
		for j := range in {
			put := func(i int, v vec) {
				if slot := in*i + j; slot < len(t.held) {
					t.copy(t.held[slot], v)
				} else {
					t.store(at(temp, slot*t.bytes()), v, false)
				}
			}
			get := func(x []vec) {
				t.move(p, column)
				for i, v := range x {
					exists(i, func() { t.load(v, at(p, 0), part) }, func() { t.zero(v) })
					if t.framed && i >= in-4 && (j > 0 && j < 5 || in == 4) { // the pixels that are new in the tile below
						t.prefetch(sum(p, ahead), 2)
					}
					t.plus(p, stride)
				}
				if t.normalizing {
					t.normalize(x, p, channel, part)
					for i, v := range x {
						exists(i, func() {}, func() { t.zero(v) })
					}
				}
			}
			t.between(t.framed, "left", "right", p)(j, func() { t.multiply(get, put) }, func() {
				zero := t.zeros()
				for i := range out {
					put(i, zero)
				}
			})
			t.plus(column, t.arg("srcCol"))
		}
	}
	whole := func() { columns(t.between(false, "", "", p)) }
	if !t.framed {
		whole()
		return
	}
	t.move(p, t.arg("bottom"))
	t.minus(p, t.arg("top"))
	t.either(p, eq, imm(in), whole, func() { columns(t.between(true, "top", "bottom", t.reg())) })
}

// between returns a function that runs yes if i is from one argument up to another, and otherwise no.
// Unless checked, it always is.
func (t transform) between(checked bool, from, to string, temp reg) func(i int, yes, no func()) {
	return func(i int, yes, no func()) {
		if !checked {
			yes()
			return
		}
		outside := t.label()
		t.move(temp, t.arg(from))
		t.jumpIf(temp, gt, imm(i), outside)
		t.move(temp, t.arg(to))
		t.either(temp, gt, imm(i), yes, func() {
			t.here(outside)
			no()
		})
	}
}

// normalize does to x as the kernel Normalize would.
func (t transform) normalize(x []vec, p, channel reg, part bool) {
	t.scope(func() {
		a, b, temp := t.vec(), t.vec(), t.vec()
		get := func(v vec, name string) {
			t.move(p, t.arg(name))
			t.load(v, sum(p, channel), part)
		}
		get(a, "centre")
		for _, v := range x {
			t.op(opSub, v, v, a)
		}
		get(a, "scale")
		get(b, "bias")
		for _, v := range x {
			t.affine(v, a, b, temp)
		}
		t.splat(a, t.arg("lo"))
		t.splat(b, t.arg("hi"))
		for _, v := range x {
			t.clamp(v, a, b)
		}
	})
}

// along transforms temp's rows into the destination.
func (t transform) along(row, channel, temp reg, part bool) {
	in, out := t.sides()
	p, stride := t.reg(), t.regOf(t.arg("dstCol"))
	t.plus(row, channel)
	end := t.label()
	put := func(_ int, v vec) {
		t.store(at(p, 0), v, part)
		t.plus(p, stride)
	}
	if t.finishing {
		put = t.finisher(p, stride, channel, part)
	}
	for i := range out {
		if t.finishing && i > 0 {
			t.move(p, t.arg("rows"))
			t.jumpIf(p, eq, imm(i), end)
		}
		t.move(p, row)
		t.multiply(func(x []vec) {
			for j, v := range x {
				if slot := in*i + j; slot < len(t.held) {
					x[j] = t.held[slot]
				} else {
					t.load(v, at(temp, slot*t.bytes()), false)
				}
			}
		}, put)
		t.plus(row, t.arg("dstRow"))
	}
	t.here(end)
}

// finisher returns a store that applies the bias, addend and clamp, and skips
// the columns beyond the image.
func (t transform) finisher(p, stride, channel reg, part bool) func(int, vec) {
	add, cols, toAdd := t.reg(), t.reg(), t.reg()
	bias, lo, hi := t.zeros(), t.set(t.vec(), math.Inf(-1)), t.set(t.vec(), math.Inf(1))
	t.ifSet(add, t.arg("bias"), func() { t.load(bias, sum(add, channel), part) })
	t.ifSet(add, t.arg("clamp"), func() {
		t.splat(lo, t.arg("lo"))
		t.splat(hi, t.arg("hi"))
	})
	t.move(cols, t.arg("cols"))
	t.move(add, t.arg("add"))
	t.move(toAdd, add)
	t.minus(toAdd, t.arg("dst"))
	return func(j int, v vec) {
		t.unless(cols, le, imm(j), func() {
			t.op(opAdd, v, v, bias)
			t.unless(add, eq, imm(0), func() {
				addend := t.vec()
				t.load(addend, sum(p, toAdd), part)
				t.op(opAdd, v, v, addend)
			})
			t.clamp(v, lo, hi)
			t.store(at(p, 0), v, part)
			t.plus(p, stride)
		})
	}
}

// multiply applies the matrix to one vector of inputs. It puts the results in order.
func (t transform) multiply(get func([]vec), put func(int, vec)) {
	t.scope(func() {
		in, out := t.sides()
		x := several(in, t.vec)
		get(x)
		y := t.vec()
		if t.transposed {
			for _, i := range []int{1, 3} {
				t.op(opSub, y, x[i], x[i+1])
				t.op(opAdd, x[i], x[i], x[i+1])
				x[i+1], y = y, x[i+1]
			}
			for j := range out {
				c := []float64{t.m[0][j], t.m[1][j], t.m[3][j], t.m[5][j]}
				put(j, t.combine(y, c, []vec{x[0], x[1+j%2], x[3+j%2], x[5]}))
			}
			return
		}
		put(0, t.combine(y, t.m[0], x))
		evens, odds := t.vec(), t.vec()
		for _, i := range []int{1, 3} {
			even, odd := t.combine(evens, parity(t.m[i], 0), x), t.combine(odds, parity(t.m[i], 1), x)
			t.op(opAdd, y, even, odd)
			put(i, y)
			t.op(opSub, y, even, odd)
			put(i+1, y)
		}
		put(5, t.combine(y, t.m[5], x))
	})
}

// parity returns row with only its even or its odd columns.
func parity(row []float64, odd int) []float64 {
	kept := make([]float64, len(row))
	for j := odd; j < len(row); j += 2 {
		kept[j] = row[j]
	}
	return kept
}

// combine returns Σ c[i]·x[i], in d unless it is one of x.
func (t transform) combine(d vec, c []float64, x []vec) vec {
	// Starting from a term with factor 1, or else a positive one, saves a step.
	first := slices.Index(c, 1)
	if first < 0 {
		first = slices.IndexFunc(c, func(c float64) bool { return c > 0 })
	}
	total := d
	switch {
	case first < 0:
		t.zero(d)
	case c[first] == 1:
		total = x[first]
	default:
		t.op(opMul, d, x[first], t.factors[c[first]])
	}
	for i, factor := range c {
		switch {
		case i == first || factor == 0:
			continue
		case factor == 1:
			t.op(opAdd, d, total, x[i])
		case factor == -1:
			t.op(opSub, d, total, x[i])
		default:
			if total != d {
				t.copy(d, total)
			}
			if factor > 0 {
				t.fma(d, x[i], t.factors[factor])
			} else {
				t.fms(d, x[i], t.factors[-factor])
			}
		}
		total = d
	}
	return total
}
