package kernel

import (
	"math"
	"math/bits"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

const (
	// taskWork is the fewest multiply-adds worth handing to another thread.
	taskWork = 1 << 17
	// taskFloats is the same for a pass that does little with each element.
	taskFloats = 1 << 14
	// manyCores is how many threads a sum is divided for. That fixes its order, so it cannot follow the machine.
	manyCores = 64
	// thinColumns is a product's work.thin, since its tiles have fewer sums for each load.
	thinColumns = 3
	// skippedColumns replaces it if no near cache holds the weights, since a part of a panel skips through them.
	skippedColumns = 20
	// sharedLine is the multiply-adds that a store takes as long as, if other threads store to its cache line.
	sharedLine = 1024
)

// work describes a result to the divider. Its costs are in multiply-adds.
type work struct {
	rows, cols int
	copies     int // of the result, as for groups. Zero means one, as it does below
	// The fewest cuts of the rows and of the columns, for the sake of the caches.
	parts, splits int
	// A task has whole panels, or else a half, a quarter and so on of one, down to the finest.
	panel, finest int
	thin          float64 // a part of a panel takes as long as if it had so many more columns

	each float64 // an element
	// What a task spends on each of its rows, as on staging them, and on each of its columns,
	// as on reading their weights. Tasks that share a row or column all pay that.
	row, col float64
	// The least that a column takes however few its rows, since it waits for its weights.
	wait float64
}

// join makes at most n rows of w's.
func (w *work) join(n int) {
	if n = max(n, 1); n < w.rows {
		size := float64(w.rows) / float64(n)
		w.rows, w.each, w.row = n, size*w.each, size*w.row
	}
}

// A division cuts rows into parts, and columns into splits.
type division struct {
	parts, splits, unit int
	apart               bool // each task has a thread of its own, so none should fetch for the next
}

// columns returns those of a split, out of n.
func (d division) columns(split, n int) (left, right int) { return spanOf(split, d.splits, n, d.unit) }

// divide returns the division that so many threads would finish first. Its cuts must change no sum.
func (w work) divide(threads int) division {
	d, _ := w.fastest(threads)
	return d
}

// fastest is divide, with an estimate of the time.
func (w work) fastest(threads int) (best division, least float64) {
	w.copies, w.parts, w.splits, w.panel = max(w.copies, 1), max(min(w.parts, w.rows), 1), max(w.splits, 1), max(w.panel, 1)
	if threads <= 2 { // their tasks are wide enough to fetch a panel while they multiply the last
		w.wait = 0
	}
	best = division{parts: w.parts, splits: w.splits, unit: w.panel}
	whole := float64(w.copies) * w.task(float64(w.rows), float64(w.cols))
	if threads = int(min(float64(threads), whole/taskWork)); threads <= 1 || w.copies*w.parts*w.splits >= 16*threads {
		return best, whole / float64(max(threads, 1))
	}
	least = w.time(best, threads)
	try := func(splits, unit int) {
		each := w.copies * splits
		rounds := ints.CeilDiv(each*w.parts, threads)
		for _, rounds := range [...]int{rounds, 2 * rounds} {
			d := division{max(min(rounds*threads/each, w.rows), w.parts), splits, unit, false}
			if time := w.time(d, threads); time < least {
				best, least = d, time
			}
		}
	}
	panels := ints.CeilDiv(w.cols, w.panel)
	for splits := w.splits; splits < 2*(threads+w.splits); {
		try(splits, w.panel)
		wide := ints.CeilDiv(panels, splits)
		if wide <= 1 {
			break
		}
		splits = ints.CeilDiv(panels, wide-1)
	}
	for unit := w.panel / 2; w.finest > 0 && unit >= w.finest; unit /= 2 {
		try(ints.CeilDiv(w.cols, unit), unit)
	}
	best.apart = w.copies*best.parts*best.splits <= threads
	return best, least
}

func (w *work) task(rows, cols float64) float64 {
	return cols*(max(rows*w.each, w.wait)+w.col) + rows*w.row + 4*CallWork
}

// time estimates how long d takes.
func (w *work) time(d division, threads int) float64 {
	tasks := w.copies * d.parts * d.splits
	var extra float64
	if d.unit < w.panel {
		extra = w.thin
	}
	usual := w.task(float64(w.rows)/float64(d.parts), float64(w.cols)/float64(d.splits)+extra)
	if tasks == 1 {
		return usual
	}
	longest := w.task(float64(ints.CeilDiv(w.rows, d.parts)), float64(min(ints.CeilDiv(ints.CeilDiv(w.cols, d.unit), d.splits)*d.unit, w.cols))+extra)
	// Threads are not equally fast, so they end a part of a long task apart. And more take longer to start.
	uneven := max(longest/16-taskWork, 0)
	return usual*float64((tasks-1)/threads) + longest + uneven + float64(taskWork*3/8*bits.Len(uint(min(tasks, threads))))
}

// work describes rows of so many pixels, multiplied by p's weights over so many terms.
func (p *packed) work(rows, pixels, terms int) work {
	w := work{rows: rows, cols: p.out, copies: p.groups, panel: simd.Panel()}
	// Threads that cut only rows keep their pixels from layer to layer. Otherwise both input and result change cores.
	moved := p.in + min(p.out/p.perWord(), 2*packWidth)
	w.each, w.row, w.col = times(pixels, terms), times(pixels, 4*terms+MoveWork*moved), float64(terms)
	w.finest, w.thin = line, thinColumns
	if p.size() > simd.L2() || rows*pixels <= fewRows { // the sums then wait for the weights
		w.col, w.thin = 10*w.col, skippedColumns
	}
	if w.wait = times(tileRows, terms); p.narrow {
		w.each, w.row, w.col, w.wait = w.each/2, w.row+times(pixels, 10*terms), w.col/2, w.wait/2
	}
	if p.perWord() > 1 { // tasks with a part of a panel store to the same cache lines
		w.thin += sharedLine / w.each * float64(pixels)
	}
	return w
}

// SharedWork estimates the multiply-adds that some layers take as long as, if so many threads share each
// one. Their tasks repeat some work and end apart, and data changes cores.
func SharedWork(work float64, layers, threads int) float64 {
	return 1.25*work/float64(threads) + times(layers, taskWork, bits.Len(uint(threads)))
}

// Parts returns into how many tasks to cut a pass that does little with each of so many floats, in at most so many units.
func Parts(r *parallel.Runner, floats, units int) int {
	if floats <= 2*taskFloats {
		return min(floats, units, 1)
	}
	w := work{rows: units, cols: 1, parts: ints.CeilDiv(floats, 2*taskFloats), each: MoveWork * float64(floats) / float64(units)}
	return w.divide(r.Threads()).parts
}

// Runs cut a pass over some items into tasks.
type Runs struct {
	Count       int
	items, unit int
}

// Cut divides items that each take as long as moving so many floats, at multiples of unit.
// The cuts follow the threads, so they must change no bit.
func Cut(r *parallel.Runner, items, unit, floats int) Runs {
	return Runs{Parts(r, int(min(times(items, floats), math.MaxInt/2)), ints.CeilDiv(items, unit)), items, unit}
}

// CutEvery makes a task of every unit, whatever the threads, as the parts of a sum need.
func CutEvery(items, unit int) Runs { return Runs{ints.CeilDiv(items, unit), items, unit} }

// At returns a task's items.
func (c Runs) At(task int) (lo, hi int) { return spanOf(task, c.Count, c.items, c.unit) }

// evenly rounds a number of parts to one that many cores can share equally.
func evenly(parts int) int {
	if parts > manyCores {
		return (parts + manyCores/2) / manyCores * manyCores
	}
	return 1 << (bits.Len(uint(parts+parts/2)) - 1)
}

// sumParts returns into how many parts, up to most, to cut a sum of so many multiply-adds.
func sumParts(work float64, most int) int {
	return int(max(min(work/taskWork, float64(most), manyCores), 1))
}

// span returns the ith of parts nearly equal runs that cover [0, n).
func span(i, parts, n int) (lo, hi int) {
	return int(int64(n) * int64(i) / int64(parts)), int(int64(n) * int64(i+1) / int64(parts))
}

// spanOf is span with the cuts at multiples of unit.
func spanOf(i, parts, n, unit int) (lo, hi int) {
	lo, hi = span(i, parts, ints.CeilDiv(n, unit))
	return lo * unit, min(hi*unit, n)
}

// A simd.Product of one row sums in an order of its own. So its rows are cut into
// at most rowUnits parts by rowSpan, which leaves no last row by itself.
func rowUnits(rows, unit int) int { return max(ints.CeilDiv(rows-1, unit), 1) }

func rowSpan(i, parts, rows, unit int) (lo, hi int) {
	if lo, hi = spanOf(i, parts, rows-1, unit); i == parts-1 {
		hi = rows
	}
	return lo, hi
}
