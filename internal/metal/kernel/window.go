package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A Window of KH×KW taps slides over an H×W image.
type Window struct {
	H, W, KH, KW                         int
	StrideH, StrideW                     int
	DilationH, DilationW                 int
	PadTop, PadLeft, PadBottom, PadRight int
}

// Out returns how many positions the window takes down and across.
func (w Window) Out() (oh, ow int) {
	h, wd := w.reach()
	count := func(room, stride int) int {
		if room < 0 {
			return 0
		}
		return room/stride + 1
	}
	return count(w.H+w.PadTop+w.PadBottom-h, w.StrideH), count(w.W+w.PadLeft+w.PadRight-wd, w.StrideW)
}

// reach returns the pixels from the first tap to the last.
func (w *Window) reach() (h, wd int) {
	return (w.KH-1)*w.DilationH + 1, (w.KW-1)*w.DilationW + 1
}

// A sweep is a window's oh×ow positions over each of n images. Its rows are
// numbered through the whole batch. PadTop and PadLeft may be negative, and the
// other two follow from the counts.
type sweep struct {
	Window
	n, oh, ow int
	channels  int       // of the images
	before    *Prologue // normalises them as they are staged, if not nil
}

func (w Window) sweep(n, channels int, before *Prologue) sweep {
	oh, ow := w.Out()
	return sweep{w, n, oh, ow, channels, before}
}

func (w *sweep) rows() int { return w.n * w.oh }

// strips returns into how many runs of about that many positions to cut the
// rows. An even number suits more thread counts.
func (w *sweep) strips(positions int) int {
	n := ints.CeilDiv(w.rows()*w.ow, max(positions, 1))
	if n > 1 {
		n += n & 1
	}
	return min(n, w.rows())
}

// width returns the pixels that a row of positions covers.
func (w *sweep) width() int {
	_, reach := w.reach()
	return (w.ow-1)*w.StrideW + reach
}

// height returns the pixels that so many rows of positions cover.
func (w *sweep) height(rows int) int {
	reach, _ := w.reach()
	return (rows-1)*w.StrideH + reach
}

// under returns a run of the images' rows that has all that the rows [lo, hi) read.
func (w *sweep) under(lo, hi int) (top, bottom int) {
	row := func(r, below int) int { return r/w.oh*w.H + min(max(r%w.oh*w.StrideH-w.PadTop+below, 0), w.H-1) }
	return row(lo, 0), row(hi-1, w.height(1)-1) + 1
}

// inside reports whether no tap falls on padding.
func (w *sweep) inside() bool {
	return w.PadTop <= 0 && w.PadLeft <= 0 && w.height(w.oh)-w.PadTop <= w.H && w.width()-w.PadLeft <= w.W
}

// inPlace reports whether a strip is a part of the images.
func (w *sweep) inPlace() bool { return w.inside() && w.before == nil }

// following returns the part of x that as many rows again add to the rows [lo, hi).
func (w *sweep) following(x []float32, lo, hi int) []float32 {
	end := func(r int) int {
		image, y := (r-1)/w.oh, (r-1)%w.oh
		return (image*w.H + max(min(w.height(y+1)-w.PadTop, w.H), 0)) * w.W * w.channels
	}
	return x[end(hi):end(min(2*hi-lo, w.rows()))]
}

// prefetchShare returns the ith of n tasks' share of fetching two runs that are used next, or
// nothing of one that would crowd the cache.
func prefetchShare(i, n int, runs ...[]float32) (shares [2][]float32) {
	for k, run := range runs {
		if lo, hi := span(i, n, len(run)); len(run) <= simd.L2()/2 {
			shares[k] = run[lo:hi]
		}
	}
	return shares
}

// A strip holds the pixels under some rows of a sweep, padding included, so
// that a tap is at the same offset from every position.
type strip struct {
	data       []float32
	row, pixel int   // strides
	starts     []int // of each row's first position
}

// stage returns the strip for rows [lo, hi) and the count channels from first.
// It is x itself unless padding or a prologue calls for a copy, which stays in cache and is
// far smaller than an im2col matrix.
func (w *sweep) stage(s *parallel.Scratch, x []float32, lo, hi, first, count int, padding float32) strip {
	if w.inPlace() {
		st := strip{x[first:], w.W * w.channels, w.channels, s.Ints(hi - lo)}
		for i := range st.starts {
			image, y := (lo+i)/w.oh, (lo+i)%w.oh
			st.starts[i] = (image*w.H+y*w.StrideH-w.PadTop)*st.row - w.PadLeft*st.pixel
		}
		return st
	}
	if w.before != nil {
		norm := w.before.repeated(s, first, count)
		return w.build(s, lo, hi, count, padding, func(dst []float32, pixel, _ int) { norm.copy(dst, x[pixel*w.channels+first:], w.channels) })
	}
	return w.build(s, lo, hi, count, padding, func(dst []float32, pixel, pixels int) {
		if src := x[pixel*w.channels+first:]; count == w.channels {
			copy(dst, src)
		} else {
			simd.CopyRows(dst, count, src, w.channels, pixels, count)
		}
	})
}

// build makes a strip of count channels in scratch memory. It writes the padding,
// and has source write each run of the images' pixels.
func (w *sweep) build(s *parallel.Scratch, lo, hi, count int, padding float32, source func(dst []float32, pixel, pixels int)) strip {
	width := w.width()
	images := (hi-1)/w.oh - lo/w.oh + 1
	st := strip{row: width * count, pixel: count, starts: s.Ints(hi - lo)}
	st.data = s.Floats(((hi-lo-images)*w.StrideH + images*w.height(1)) * st.row)
	left := min(max(w.PadLeft, 0), width)
	cols := max(min(w.W+w.PadLeft, width)-left, 0)
	at, unfilled := 0, 0
	for r := lo; r < hi; {
		image, y := r/w.oh, r%w.oh
		rows := min(hi-r, w.oh-y)
		for i := range rows {
			st.starts[r-lo+i] = at + i*w.StrideH*st.row
		}
		top := y*w.StrideH - w.PadTop
		for y := top; y < top+w.height(rows); y, at = y+1, at+st.row {
			if y >= 0 && y < w.H && cols > 0 {
				to := at + left*count
				fill(st.data[unfilled:to], padding)
				unfilled = to + cols*count
				source(st.data[to:unfilled], (image*w.H+y)*w.W+left-w.PadLeft, cols)
			}
		}
		r += rows
	}
	fill(st.data[unfilled:], padding)
	return st
}

func fill(s []float32, v float32) {
	if v == 0 {
		clear(s)
	} else {
		simd.Fill(s, v)
	}
}

// positions lists the offset in st of every position.
func (w *sweep) positions(s *parallel.Scratch, st *strip) []int {
	all := s.Ints(len(st.starts) * w.ow)
	step := w.StrideW * st.pixel
	for r, at := range st.starts {
		row := all[r*w.ow:][:w.ow]
		for i := range row {
			row[i] = at
			at += step
		}
	}
	return all
}

// taps lists the offset in st from a position to each tap in the first cols columns.
func (w *sweep) taps(s *parallel.Scratch, st *strip, cols int) []int {
	all := s.Ints(w.KH * cols)
	for i := range w.KH {
		for j := range cols {
			all[i*cols+j] = i*w.DilationH*st.row + j*w.DilationW*st.pixel
		}
	}
	return all
}
