package parallel

import (
	"errors"
	"sync/atomic"
)

// A board is where a caller posts its loops. Every idle worker watches every board, so one
// write starts any number of them, and no cache line is written by all.
//
// Iterations are numbered through the board's whole life. So nothing is reset between loops, and
// a worker that comes late can claim nothing, which is why the caller need not wait for it.
type board struct {
	// The caller stores these in the order first, threads, last. Workers load them
	// in the reverse order, so a mix of two loops has no iterations.
	first, last atomic.Int64
	threads     atomic.Int32

	// A thread reads these only while it holds an iteration.
	job  doer
	stop stopper

	failure atomic.Pointer[any]
	waiting atomic.Bool // the caller has parked, or is about to
	wake    chan struct{}
	shares  []share
	_       linePair

	// The shares after the caller's are for the workers from start on, around a circle of so many.
	start, circle atomic.Int32
	_             linePair

	width atomic.Int32 // the workers that its caller would like, or 0 if it has no caller
	_     linePair
}

// A share is the run of iterations that one thread starts on. Consecutive loops
// thus give a thread the same part of the data, which is still in its cache.
type share struct {
	next atomic.Int64 // no iteration before it is left
	_    linePair
	done atomic.Int64 // counts iterations
	_    linePair
	due  int64 // what the caller waits for done to reach
	_    linePair
}

var boards list[board]

// takeBoard returns the first free board that has shares for so many threads.
func takeBoard(threads int) *board {
	create := func(int) *board { return &board{shares: make([]share, threads), wake: make(chan struct{}, 1)} }
	for i := 0; ; i++ {
		if b := boards.atLeast(i+1, create)[i]; len(b.shares) >= threads && b.width.CompareAndSwap(0, 1) {
			return b
		}
	}
}

func (b *board) release() {
	b.job, b.stop = nil, nil
	b.width.Store(0)
}

// invite chooses count workers out of the first so many, of which other callers have as few as can be.
// It keeps those that it had unless others are better, since they hold its data.
func (b *board) invite(count, among int) {
	start := int(b.start.Load()) % among
	least := b.taken(start, count, among)
	for _, other := range boards.all() {
		if least == 0 {
			break
		}
		after := int(other.start.Load()+other.width.Load()) % among
		if n := b.taken(after, count, among); n < least {
			start, least = after, n
		}
	}
	update(&b.width, count)
	update(&b.start, start)
	update(&b.circle, among)
}

// taken returns how often other boards have invited the count workers from start on.
func (b *board) taken(start, count, among int) (n int) {
	for _, other := range boards.all() {
		if width := int(other.width.Load()); width > 0 && other != b {
			from := (int(other.start.Load()) + among - start) % among
			n += max(min(count-from, width), 0) + max(min(from+width-among, count), 0)
		}
	}
	return n
}

// update stores n unless a has it already, which leaves a in its readers' caches.
func update(a *atomic.Int32, n int) {
	if a.Load() != int32(n) {
		a.Store(int32(n))
	}
}

// run posts a loop, takes part in it, and returns once it is done, with any iteration's panic.
func (b *board) run(r *Runner, n, threads int, job doer) (failure *any) {
	first := b.last.Load()
	l := b.loop(first, first+int64(n), threads)
	b.job, b.stop = job, r.Stop
	b.first.Store(first)
	update(&b.threads, threads)
	b.last.Store(first + int64(n))
	circle, start := workers.atLeast(int(b.circle.Load()), startWorker), int(b.start.Load())
	for i := range min(threads-1, len(circle)) {
		circle[wrap(start+i, len(circle))].rouse()
	}

	defer func() { // even after runtime.Goexit, since the board goes to another caller
		if b.failure.Load() != nil {
			l.work(0, &r.Scratch)
		}
		for t := range threads {
			sh := &b.shares[t]
			sh.due += l.edge(t+1) - l.edge(t)
			b.await(func() bool { return sh.done.Load() == sh.due })
		}
		if b.failure.Load() != nil {
			failure = b.failure.Swap(nil)
		}
	}()
	l.work(0, &r.Scratch)
	return nil
}

// wrap is i%n for an i below 2n. A division for each thread would add up.
func wrap(i, n int) int {
	if i >= n {
		return i - n
	}
	return i
}

// await returns once the workers have made ready come true.
func (b *board) await(ready func() bool) {
	if spin(SpinInCall, ready) {
		return
	}
	b.waiting.Store(true)
	for !ready() {
		<-b.wake
	}
	b.waiting.Store(false)
}

// offer returns the posted loop and a worker's share of it, if any of that is left.
func (b *board) offer(worker int) (l loop, share int, ok bool) {
	last := b.last.Load()
	threads := int(b.threads.Load())
	first := b.first.Load()
	circle := int(b.circle.Load())
	if worker >= circle || first >= last {
		return l, 0, false
	}
	l, share = b.loop(first, last, threads), 1+(worker+circle-int(b.start.Load())%circle)%circle
	return l, share, share < threads && b.shares[share].next.Load() < l.edge(share+1)
}

// A loop is what a thread has read on a board. It may have ended since.
type loop struct {
	board   *board
	first   int64
	step    int64 // iterations in a share, in fixed point
	threads int
}

const point = 24 // binary places

func (b *board) loop(first, last int64, threads int) loop {
	return loop{b, first, ((last-first)<<point-1)/int64(threads) + 1, threads}
}

// edge returns the iteration at which a share starts.
func (l *loop) edge(share int) int64 { return l.first + l.step*int64(share)>>point }

// work finishes one share and then helps with the others.
func (l *loop) work(own int, s *Scratch) {
	for k := 0; k < l.threads && l.board.first.Load() == l.first; k++ {
		t := wrap(own+k, l.threads)
		sh, lo, hi := &l.board.shares[t], l.edge(t), l.edge(t+1)
		for next := sh.next.Load(); next < hi; next = sh.next.Load() {
			if i := max(next, lo); sh.next.CompareAndSwap(next, i+1) {
				l.board.do(sh, int(i-l.first), s)
			}
		}
	}
}

var errExited = errors.New("parallel: an iteration called runtime.Goexit")

// do runs an iteration that it has claimed from sh, unless the loop has failed or been stopped.
func (b *board) do(sh *share, i int, s *Scratch) {
	returned := false
	defer func() {
		if !returned {
			p := recover()
			if p == nil {
				p = errExited
			}
			b.failure.CompareAndSwap(nil, new(p))
		}
		if sh.done.Add(1); b.waiting.Load() {
			select {
			case b.wake <- struct{}{}:
			default:
			}
		}
	}()
	if b.failure.Load() == nil && (b.stop == nil || !b.stop.Stopped()) {
		s.do(b.job, i)
	}
	returned = true
}
