package strided

import (
	"slices"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// tileLen is the elements in a tile: three of them fit the L1 cache.
const tileLen = 2048

// Apply sets dst to f(a, b), broadcasting a and b to dst's shape. It calls f on
// slices of one length. An input may be dst itself, if f allows that.
func Apply(r *parallel.Runner, f func(dst, a, b []float32), dst, a, b Array) {
	j := tiling{f: f}
	j.apply(r, dst, a, b)
}

// Update is Apply for an f that also reads dst.
func Update(r *parallel.Runner, f func(dst, a, b []float32), dst, a, b Array) {
	j := tiling{f: f, update: true}
	j.apply(r, dst, a, b)
}

func (j *tiling) apply(r *parallel.Runner, dst, a, b Array) {
	j.data = [3][]float32{dst.Data, a.Data, b.Data}
	rank := len(dst.Shape)
	for i, n := range dst.Shape {
		j.outer.add(n, [3]int{dst.Strides[i], broadcastStride(a.Shape, a.Strides, i, rank), broadcastStride(b.Shape, b.Strides, i, rank)})
	}
	j.run(r)
}

// Copy sets dst to src, broadcast to dst's shape. They must not overlap.
func Copy(r *parallel.Runner, dst, src Array) {
	j := tiling{data: [3][]float32{dst.Data, src.Data}}
	for i, n := range dst.Shape {
		j.outer.add(n, [3]int{dst.Strides[i], broadcastStride(src.Shape, src.Strides, i, len(dst.Shape))})
	}
	j.run(r)
}

// Move is Copy between arrays of one shape. Taking them in parts lets the
// caller keep shape and strides on its stack.
func Move(r *parallel.Runner, shape []int, dst []float32, dstStrides []int, src []float32, srcStrides []int) {
	j := tiling{data: [3][]float32{dst, src}}
	for i, n := range shape {
		j.outer.add(n, [3]int{dstStrides[i], srcStrides[i]})
	}
	j.run(r)
}

// A tiling cuts two axes of an element-wise loop into tiles. A tile that is not
// dense in some array is staged in scratch memory, so that f always sees long
// vectors, however short the innermost axis is.
type tiling struct {
	f      func(dst, a, b []float32) // nil to copy
	update bool                      // f reads its dst
	data   [3][]float32

	outer        loop
	row, col     axis
	rows, cols   int // of a whole tile
	down, across int // tiles along row and col
	tiles        kernel.Runs
}

func (j *tiling) run(r *parallel.Runner) {
	l := &j.outer
	if l.len() == 0 {
		return
	}
	l.merge()
	j.col = l.take(l.rank - 1)
	j.cols = min(j.col.n, tileLen)
	row, passes := l.rank-1, 1
	for k := 1; k < len(j.data); k++ {
		// An input that runs along another axis is transposed in squarish tiles.
		i := slices.IndexFunc(l.axes[:l.rank], func(a axis) bool { return a.stride[k] == 1 })
		if j.col.stride[k] > 1 && i >= 0 {
			row, passes, j.cols = i, 2, min(j.col.n, max(64, tileLen/l.axes[i].n))
		}
	}
	j.row = l.take(row)
	j.rows = min(j.row.n, tileLen/j.cols)
	j.down, j.across = ints.CeilDiv(j.row.n, j.rows), ints.CeilDiv(j.col.n, j.cols)
	j.tiles = kernel.Cut(r, l.len()*j.down*j.across, 1, passes*j.rows*j.cols)
	parallel.For(r, j.tiles.Count, *j)
}

func (j *tiling) Do(task int, s *parallel.Scratch) {
	stage := s.Floats(3 * tileLen)
	for t, end := j.tiles.At(task); t < end; t++ {
		at := j.outer.offsets(t / j.across / j.down)
		row, col := t/j.across%j.down*j.rows, t%j.across*j.cols
		rows, cols := min(j.rows, j.row.n-row), min(j.cols, j.col.n-col)
		part := func(k int) tile {
			rs, cs := j.row.stride[k], j.col.stride[k]
			return tile{j.data[k][at[k]+row*rs+col*cs:], rows, cols, rs, cs}
		}
		dst := part(0)
		if j.f == nil {
			dst.copy(part(1))
			continue
		}
		out := dst.staged(stage)
		if j.update {
			dst.load(stage)
		}
		j.f(out.data[:rows*cols], part(1).load(stage[tileLen:]), part(2).load(stage[2*tileLen:]))
		if !dst.dense() {
			dst.copy(out)
		}
	}
}

// A tile is a small matrix with row stride rs and column stride cs.
type tile struct {
	data               []float32
	rows, cols, rs, cs int
}

func (t tile) dense() bool { return t.cs == 1 && (t.rs == t.cols || t.rows == 1) }

// staged returns t if it is dense, or else a dense tile of its size in buf.
func (t tile) staged(buf []float32) tile {
	if t.dense() {
		return t
	}
	return tile{buf, t.rows, t.cols, t.cols, 1}
}

// load returns t's elements in order, copying them to buf if it must.
func (t tile) load(buf []float32) []float32 {
	d := t.staged(buf)
	if !t.dense() {
		d.copy(t)
	}
	return d.data[:t.rows*t.cols]
}

func (t tile) copy(src tile) {
	all := t.rows * t.cols
	switch {
	case t.dense() && src.dense():
		copy(t.data[:all], src.data)
	case t.dense() && src.cs == 1 && src.rs == 0: // one row, repeated by doubling
		for n := copy(t.data, src.data[:t.cols]); n < all; n *= 2 {
			copy(t.data[n:all], t.data[:n])
		}
	case t.cs == 1 && src.cs == 1:
		simd.CopyRows(t.data, t.rs, src.data, src.rs, t.rows, t.cols)
	case t.cs == 1 && src.cs == 0:
		for i := range t.rows {
			simd.Fill(t.data[i*t.rs:][:t.cols], src.data[i*src.rs])
		}
	case t.cs == 1 && src.rs == 1 && t.rows > 1:
		simd.Transpose(t.data, t.rs, src.data, src.cs, t.cols, t.rows)
	default:
		for i := range t.rows {
			for k := range t.cols {
				t.data[i*t.rs+k*t.cs] = src.data[i*src.rs+k*src.cs]
			}
		}
	}
}
