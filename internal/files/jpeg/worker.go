package jpeg

import (
	"cmp"
	"slices"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/simd"
)

// A store holds one component's coefficients for a band. Those of one frequency lie together,
// which is how the inverse DCT takes them.
type store struct {
	coefficients []int16
	nonzero      []uint64 // in a progressive file, which of a block's are, wanted or not
	places       simd.Places
	leading      uint64 // the coefficients up to the last that is wanted
}

func (s *store) reset(p *Plane, progressive bool) {
	s.coefficients, s.nonzero = resized(s.coefficients, p.coefficients()), s.nonzero[:0]
	if progressive {
		s.nonzero = resized(s.nonzero, p.pitch)
	}
	s.clear()
	s.places.Reset(p.block.X * p.block.Y * p.pitch)
	for k, place := range p.wanted {
		s.places.Want(k, place)
	}
	s.leading = between(0, s.places.Last())
}

func (s *store) clear() {
	clear(s.coefficients)
	clear(s.nonzero)
}

// resized returns n elements, and keeps as many of s's, up to its capacity, as it can.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:cap(s)], max(n-cap(s), 0))[:n] }

// A worker decodes consecutive bands.
type worker struct {
	stores  [4]store
	cursors []cursor
	err     error
}

// reset prepares w for the first band. Workers of one reader share its tables.
func (w *worker) reset(r *Reader) {
	for i := range r.Planes {
		w.stores[i].reset(&r.Planes[i], r.frame.progressive)
	}
	r.used, w.cursors, w.err = 0, resized(w.cursors, len(r.scans)), nil
	for i, s := range r.scans {
		w.open(&w.cursors[i], r, s)
	}
}

func (w *worker) open(c *cursor, r *Reader, s *scan) {
	f := r.frame
	c.scan, c.blocks = s, c.blocks[:0]
	switch {
	case !f.progressive:
		c.decode = (*cursor).sequential
	case s.first == 0 && !s.refines:
		c.decode = (*cursor).firstDC
	case s.first == 0:
		c.decode = (*cursor).refineDC
	case !s.refines:
		c.decode = (*cursor).firstAC
	default:
		c.decode = (*cursor).refineAC
	}
	c.across, c.rows, c.pitch, c.units = f.across(), 1, 0, f.across()*f.bands()
	for i, m := range s.members {
		c.store = &w.stores[m.component]
		b := simd.Block{Places: &c.store.places, Mean: &c.means[i]}
		if s.first == 0 && !s.refines {
			b.DC = r.table(m.dc, forDC, false)
		}
		if s.first > 0 {
			b.AC = r.table(m.ac, forProgressive, false)
		} else if s.last > 0 {
			b.AC = r.table(m.ac, forAC, b.Places.Last() < 63)
		}
		comp, p := &f.components[m.component], &r.Planes[m.component]
		h, v := comp.h, comp.v
		if len(s.members) == 1 { // its units are single blocks, and only those that the image covers
			c.across, c.rows, c.pitch = ints.CeilDiv(f.Width*h, 8*f.h), v, p.blocks
			c.units, h, v = c.across*ints.CeilDiv(f.Height*v, 8*f.v), 1, 1
		}
		for j := range h * v {
			b.Out, b.Step = c.store.coefficients[j/h*p.blocks+j%h:], h
			c.blocks = append(c.blocks, b)
		}
	}
	c.seek(0, s.data)
}

// decode writes the bands from first up to end into the planes.
func (w *worker) decode(r *Reader, first, end int) error {
	if c := &w.cursors[0]; c.next < first*c.across { // a restart interval began in an earlier band
		if err := c.advance(first); err != nil {
			return err
		}
		w.clear(r)
	}
	for band := first; band < end; band++ {
		for i := range w.cursors {
			if err := cmp.Or(r.ctx.Err(), w.cursors[i].advance(band+1)); err != nil {
				return err
			}
		}
		for i := range r.Planes[:r.wanted] {
			r.Planes[i].transform(band, w.stores[i].coefficients)
		}
		w.clear(r)
	}
	return nil
}

func (w *worker) clear(r *Reader) {
	for i := range r.Planes {
		w.stores[i].clear()
	}
}

// wholeVectors rounds a number of blocks up, so that none is left to plain Go.
func wholeVectors(n int) int { return ints.CeilDiv(n, simd.Lanes()) * simd.Lanes() }
