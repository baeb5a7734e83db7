package jpeg

import (
	"cmp"
	"context"
	"image"
	"runtime"
	"slices"
	"unsafe"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// Options say what is wanted of a frame.
type Options struct {
	// Shrink divides the width and the height, rounding up. Each is 1, 2, 4 or 8.
	Shrink image.Point
	// Keep is how many rows before the furthest one so far may be asked for again.
	Keep int
	// Own gives the planes memory of their own, which the caller may keep.
	Own bool
	// FirstOnly leaves every plane but the first empty.
	FirstOnly bool
	// Threads, if not nil, tells how many threads restart intervals may be shared
	// among at the moment. Zero means GOMAXPROCS.
	Threads func() int
}

const (
	maxWorkers = 8
	taskUnits  = 1024    // coding units that are worth another thread
	maxReused  = 4 << 20 // bytes of a plane
)

func (f *Frame) across() int { return ints.CeilDiv(f.Width, 8*f.h) }
func (f *Frame) bands() int  { return ints.CeilDiv(f.Height, 8*f.v) }

// A layout says how a frame is decoded.
type layout struct {
	planes  [4]Plane
	wanted  int // planes
	workers int
	task    int // bands that a worker decodes at a time
}

func (l *layout) set(f *Frame, o Options) {
	l.wanted, l.workers, l.task = len(f.components), 1, 1
	if o.FirstOnly {
		l.wanted = 1
	}
	// A task starts at the restart marker before it, which must not be far.
	if interval := f.scans[0].interval; o.Threads != nil && len(f.scans) == 1 && 0 < interval && interval <= taskUnits {
		task := ints.CeilDiv(max(taskUnits, 4*interval), f.across())
		if workers := min(runtime.GOMAXPROCS(0), maxWorkers, f.bands()/task); workers > 1 {
			l.workers, l.task = workers, task
		}
	}
	// Rows of subsampled planes are blended with their neighbours, which takes two more bands.
	bands := min(ints.CeilDiv(o.Keep*o.Shrink.Y, 8*f.v)+2+l.workers*l.task, f.bands())
	for i := range f.components {
		if i >= l.wanted {
			o.Shrink, bands = image.Pt(8, 8), 0
		}
		l.planes[i].shape(f, &f.components[i], o.Shrink, bands)
	}
}

// Cost returns about the bytes and the nanoseconds that a [Reader] takes, apart from
// a time in proportion to the file's size.
func (f *Frame) Cost(o Options) (memory, work int64) {
	var l layout
	l.set(f, o)
	units := int64(f.across()) * int64(f.bands())
	for _, p := range l.planes {
		memory += int64(p.held)*int64(p.Stride) + int64(l.workers*(2*p.coefficients()+8*p.pitch))
		work += int64(f.bands()) * int64(p.coefficients())
	}
	for _, s := range f.scans {
		memory += int64(l.workers) * int64(unsafe.Sizeof(cursor{}))
		for _, m := range s.members {
			c := &f.components[m.component]
			memory += int64(unsafe.Sizeof(table{}))
			work += 10*units*int64(c.h*c.v) + 40*int64(f.bands())
		}
	}
	return memory, work
}

// A Reader decodes a frame's rows as they are asked for. It can be used for one
// frame after another, and then reuses its memory.
type Reader struct {
	Planes []Plane // one for each component

	layout
	ctx     context.Context
	frame   *Frame
	threads func() int
	scans   []*scan // those that bear on the result
	tables  []*table
	used    int // tables
	team    []worker
	runner  parallel.Runner
	done    int // bands
	err     error

	interval int    // the latest at which a task has started
	data     []byte // of that
}

// Open starts on a frame. Decoding stops when ctx ends.
func (r *Reader) Open(ctx context.Context, f *Frame, o Options) error {
	if f.err != nil {
		return f.err
	}
	r.set(f, o)
	r.Planes, r.ctx, r.frame, r.threads = r.planes[:len(f.components)], ctx, f, o.Threads
	r.done, r.err, r.interval, r.data = 0, nil, 0, f.scans[0].data
	for i := range r.Planes {
		p := &r.Planes[i]
		if n := p.held * p.Stride; o.Own || n > maxReused {
			p.Pix = make([]byte, n)
		} else {
			p.reused = resized(p.reused, n)
			p.Pix = p.reused
		}
		p.dct = simd.NewDCT(p.block.X, p.block.Y, &f.components[i].steps)
	}
	r.chooseScans()
	r.team = resized(r.team, r.workers)
	for i := range r.team {
		r.team[i].reset(r)
	}
	return nil
}

// chooseScans leaves out those that have no coefficient that is wanted, nor one that a
// later scan needs: a refinement cannot be read without knowing which of its own are zero.
func (r *Reader) chooseScans() {
	var needed [4]uint64
	for i, p := range r.Planes[:r.wanted] {
		for k := range p.wanted {
			needed[i] |= 1 << k
		}
	}
	r.scans = r.scans[:0]
	for i := range slices.Backward(r.frame.scans) {
		s := &r.frame.scans[i]
		// Only decoding tells whether a file that has no end marker is whole.
		if r.frame.unfinished || slices.ContainsFunc(s.members, func(m member) bool { return needed[m.component]&s.band() != 0 }) {
			r.scans = append(r.scans, s)
			if s.refines {
				needed[s.members[0].component] |= s.band()
			}
		}
	}
	slices.Reverse(r.scans)
}

// table returns one of the reader's tables, made to decode c.
func (r *Reader) table(c code, u use, skips bool) *simd.HuffmanTable {
	i := max(r.used-2, 0) // both chroma components usually have the same codes
	for i < r.used && !r.tables[i].decodes(c, u) {
		i++
	}
	if i == len(r.tables) {
		r.tables = append(r.tables, new(table))
	}
	r.used = max(r.used, i+1)
	if r.tables[i].set(c, u); skips {
		r.tables[i].makeSkips()
	}
	return &r.tables[i].HuffmanTable
}

// Row returns row y of a plane, with some padding. After an error it holds anything.
func (r *Reader) Row(plane, y int) []byte {
	p := &r.Planes[plane]
	for y >= r.done*p.rows*p.block.Y && r.err == nil {
		r.err = r.more()
	}
	return p.Pix[y%p.held*p.Stride:][:p.Stride]
}

// Err returns the first error so far.
func (r *Reader) Err() error { return r.err }

// more decodes the next bands.
func (r *Reader) more() error {
	first := r.done
	r.done = min(first+r.workers*r.task, r.frame.bands())
	if r.workers == 1 {
		return r.team[0].decode(r, first, r.done)
	}
	tasks := 0
	var err error
	for band := first; band < r.done && err == nil; band += r.task {
		c := &r.team[tasks].cursors[0]
		for ; r.interval < band*c.across/c.interval && err == nil; r.interval++ {
			r.data, err = afterRestart(r.data, r.interval)
		}
		if err == nil {
			c.seek(r.interval, r.data)
			tasks++
		}
	}
	r.runner.Limit = r.threads()
	parallel.For(&r.runner, tasks, batch{r, first})
	for i := range slices.Backward(r.team[:tasks]) {
		err = cmp.Or(r.team[i].err, err)
	}
	return err
}

// A batch gives each worker its bands, from the first on.
type batch struct {
	*Reader
	first int
}

func (b *batch) Do(i int, _ *parallel.Scratch) {
	first := b.first + i*b.task
	b.team[i].err = b.team[i].decode(b.Reader, first, min(first+b.task, b.done))
}

// Close decodes what has not been asked for, and returns the first error. The reader
// then holds on to nothing of the file.
func (r *Reader) Close() error {
	r.Row(0, r.Planes[0].Height-1)
	for i := range r.team {
		for j := range r.team[i].cursors {
			c := &r.team[i].cursors[j]
			c.scan, c.rest = nil, nil
		}
	}
	for i := range r.Planes {
		r.Planes[i].Pix = nil
	}
	clear(r.scans)
	r.ctx, r.frame, r.threads, r.data = nil, nil, nil, nil
	return r.err
}
