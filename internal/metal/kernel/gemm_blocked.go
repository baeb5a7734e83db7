package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

const (
	// fewRows fit one register tile, which reads b only once: packing it cannot pay.
	fewRows = simd.WideRows
	// sharedFloats bounds the packed part of b that threads share in the last cache.
	sharedFloats = 1 << 20
)

// blocks is the general product, after BLIS: a block of a stays in the second
// cache while panels of b pass through the first.
type blocks struct {
	gemm
	depth, width int // terms in a pass; columns of b that a task packs at a time
	rowUnit      int
	beyond       int // rows of b after those of this product
	division
	packB, shallow bool
	shared         []float32 // if not nil, all of b, packed
}

func (g *gemm) blocks() blocks {
	b := blocks{gemm: *g, width: packWidth, rowUnit: simd.RowUnit(g.n), division: division{parts: 1, splits: 1, unit: simd.Panel()}}
	if g.m <= 72 {
		b.width *= 3 // a leaves room in the cache, and longer runs of b come faster
	}
	b.depth = passDepth(g.k, simd.GemmDepth())
	if b.brief() {
		b.width = max(b.width, min(simd.AcrossWidth(b.depth), ints.CeilDiv(g.n, packWidth)*packWidth))
	}
	small := g.k*g.b.RowStride <= 8<<10 || g.b.RowStride <= simd.Panel() // it suits the first cache as it is
	near := times(g.k, g.b.RowStride) <= float64(simd.L2()/2)            // it suits the second
	b.packB = g.narrow || g.before != nil || g.b.ColStride != 1 || g.b.RowStride == 0 || g.m > fewRows && !small && (g.m > 2*fewRows || !near)
	if g.m+g.n <= simd.Depth() && (g.narrow || g.thin()) {
		b.depth, b.packB = passDepth(g.k, simd.Depth()/2), g.narrow // so that the next pass can be prefetched
		return b
	}
	if b.packB || small || g.n <= 4*simd.Panel() {
		return b
	}
	switch {
	case simd.FetchesFarRows():
		b.depth = passDepth(g.k, 128)
	case !near && g.k > 16:
		b.depth, b.shallow = 16, true // as many rows as the hardware will prefetch at once
	case g.m <= 4 && g.k > 32:
		b.depth, b.shallow = passDepth(g.k, 32), true // so few rows wait even on the second cache
	}
	return b
}

// thin reports whether the terms are whole rows of both operands, as a filter's gradient has
// them, and b's are the longer. Packing b would then take as long as multiplying it.
func (g *gemm) thin() bool {
	return g.a.RowStride == 1 && g.b.ColStride == 1 && g.b.RowStride == g.n && g.m < g.n && g.k > simd.GemmDepth()
}

// brief reports whether the terms are so few that the cost of each panel matters.
func (g *gemm) brief() bool { return g.k <= 32 && !g.narrow && g.before == nil }

// packedRows returns the rows of a panel that has so many terms.
func (g *gemm) packedRows(terms int) int {
	if g.narrow {
		return narrowRows(terms)
	}
	return terms
}

// packing returns the job that packs terms×cols of b, from its element (k, j), into dst.
func (g *gemm) packing(dst []float32, k, j, terms, cols int) packing {
	return packing{g.b.from(k, j), dst, terms, cols, g.narrow, from(g.balance.right, k), g.before, g.firstCol + j}
}

func (g *gemm) blocked(r *parallel.Runner) {
	job := g.blocks()
	height := max(simd.L2()/3/g.packedRows(job.depth), job.rowUnit)
	if g.m <= height && times(g.m, g.n, g.k) < 2*taskWork { // dividing would take a good part of the time
		parallel.For(r, 1, job)
		return
	}
	w := work{rows: rowUnits(g.m, job.rowUnit), cols: g.n, parts: ints.CeilDiv(g.m, height), panel: simd.Panel()}
	w.each, w.row, w.col = times(min(g.m, job.rowUnit), g.k), times(8, job.rowUnit, g.k), times(8, g.k)
	if job.packB && w.parts > 2 {
		w.col /= 4
		job.division = w.divide(r.Threads())
		job.share(r)
		return
	}
	job.division = w.divide(r.Threads())
	parallel.For(r, job.parts*job.splits, job)
}

// share packs each slab of b once for all the blocks of a.
func (b *blocks) share(r *parallel.Runner) {
	slabs := ints.CeilDiv(b.n, sharedFloats/b.packedRows(b.depth))
	buf := r.Floats((ints.CeilDiv(b.n, slabs) + 2*simd.Panel()) * b.packedRows(b.depth))
	for slab := range slabs {
		lo, hi := spanOf(slab, slabs, b.n, simd.Panel())
		for k := 0; k < b.k; k += b.depth {
			pass := *b
			pass.n, pass.k, pass.shared = hi-lo, min(b.depth, b.k-k), buf
			pass.a, pass.b, pass.c, pass.balance = b.a.from(0, k), b.b.from(k, lo), b.c[lo:], b.balance.from(k)
			pass.firstCol = lo
			pass.ep = staged(shifted(b.ep, lo, lo), pass.c, k == 0, k+pass.k == b.k)
			job := pass.packing(buf, 0, 0, pass.k, pass.n)
			parallel.For(r, job.bands(), job)
			parallel.For(r, b.parts*b.splits, pass)
		}
	}
}

func (b *blocks) Do(task int, s *parallel.Scratch) {
	top, bottom := rowSpan(task%b.parts, b.parts, b.m, b.rowUnit)
	left, right := b.columns(task/b.parts, b.n)
	if left == right {
		return
	}
	if !b.shallow {
		b.block(s, top, bottom, left, right)
		return
	}
	// So many passes over c would fight other threads for the lines at its edges.
	own := *b
	own.ldc = simd.Padded(b.n) + line
	own.c, own.ep = s.Floats(b.m*own.ldc), Epilogue{}
	own.block(s, top, bottom, left, right)
	for i := top; i < bottom; i++ {
		b.finishRow(i, left, own.c[i*own.ldc+left:][:right-left])
	}
}

func (b *blocks) block(s *parallel.Scratch, top, bottom, left, right int) {
	// The kernel takes any strides, so a is copied only if they are bad for the
	// cache and it is read often enough for that to matter. A wide tile takes long
	// enough over each term that rows which collide cost it nothing.
	var packedA, packedB []float32
	collide := b.a.RowStride%512 == 0 && simd.Panel() < packWidth
	if (b.a.ColStride > 2*line || collide) && right-left > 2*simd.Panel() && b.m > 1 && !b.narrow {
		packedA = s.Floats((bottom - top) * (b.depth + line))
	}
	if b.shared == nil {
		packedB = s.Floats(b.depth * (b.width + line))
	}
	p := simd.Product{M: bottom - top, Alpha: b.alpha, LDC: b.ldc}
	for k := 0; k < b.k; k += b.pass(k) {
		mark, terms := s.Mark(), b.pass(k)
		p.K = terms
		a := b.a.from(top, k)
		if packedA != nil {
			stride := p.K&^(line-1) | line
			if stride < p.K {
				stride += line
			}
			a.copyTo(packedA, stride, p.M, p.K)
			a = Matrix{packedA, stride, 1}
		}
		p.A, p.LDA, p.StepA = a.Data, a.RowStride, a.ColStride
		if b.narrow {
			narrowLeft(s, &p, a, terms, from(b.balance.left, k))
		}
		var normalised []float32
		if b.before != nil && !b.packB {
			normalised = s.Floats(terms*b.n + line)
			norm := b.before.repeated(s, 0, b.n)
			norm.copy(normalised[:terms*b.n], b.b.from(k, 0).Data, b.n)
			clear(normalised[terms*b.n:])
		}
		for j := left; j < right; j += p.N {
			p.N, p.LDB, p.PanelRows = right-j, 0, b.packedRows(terms)
			// A ragged last vector reads on into what follows its row. Unless
			// that is more of b, its panel is packed.
			ragged := p.N%simd.Lanes() != 0 && (b.b.RowStride != b.n || (b.k+b.beyond-k-p.K)*b.n < simd.Lanes())
			switch {
			case b.shared != nil:
				p.B = b.shared[j*p.PanelRows:]
			case normalised != nil:
				p.B, p.LDB = normalised[j:], b.n
			case !b.packB && (!ragged || p.N > simd.Panel()):
				if ragged {
					p.N -= p.N % simd.Panel()
				}
				p.B, p.LDB = b.b.from(k, j).Data, b.b.RowStride
			case b.brief() && b.b.ColStride != 1: // all panels are transposed at once
				p.N = min(p.N, b.width)
				p.B, p.LDB = packedB, b.width+line
				for i := 0; i < terms && p.N < simd.Padded(p.N); i++ {
					clear(p.B[i*p.LDB:][p.N:simd.Padded(p.N)]) // stale denormals would be slow
				}
				b.b.from(k, j).copyTo(p.B, p.LDB, terms, p.N)
			default:
				p.N = min(p.N, b.width)
				p.B = packedB
				job := b.packing(packedB, k, j, terms, p.N)
				job.all(s)
			}
			at := top*b.ldc + j
			p.C = b.c[at:]
			p.Finish = staged(shifted(b.ep, at, j), p.C, k == 0, k+terms == b.k)
			if right-left == b.n && bottom-top == b.m {
				p.Prefetch = b.ahead(k+terms, j, max(p.N, b.width))
			}
			p.Run()
		}
		s.Release(mark)
	}
}

// pass returns the terms in the pass that starts at term k. Where b is read in place, its last rows
// must be packed if they are ragged. For a few rows of a that is costly, so they get a pass of their own.
func (b *blocks) pass(k int) int {
	terms := min(b.depth, b.k-k)
	if last := ints.CeilDiv(simd.Lanes(), b.n); k+terms == b.k && terms >= 64 && !b.packB && b.beyond == 0 &&
		b.m <= 2*fewRows && b.n <= 8*simd.Panel() && b.n%simd.Lanes() != 0 && b.b.RowStride == b.n {
		return terms - last
	}
	return terms
}

// ahead returns the share, for the columns from j, of fetching the pass that starts at term k.
// Packed floats do not need that, and only terms that are rows of memory allow it.
func (b *blocks) ahead(k, j, width int) (runs [2][]float32) {
	if b.packB && !b.narrow || b.a.RowStride != 1 || b.b.ColStride != 1 {
		return runs
	}
	longer, shorter := b.a.transposed().following(k, b.depth), b.b.following(k, b.depth)
	if b.m < b.n {
		longer, shorter = shorter, longer
	}
	return prefetchShare(j/width, ints.CeilDiv(b.n, width), longer, shorter)
}
