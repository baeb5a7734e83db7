// Package parallel runs loops on a process-wide pool of workers.
//
// The caller works too, and iterations are claimed one at a time, so a worker
// that is slow or never wakes costs its share and no more. Which thread runs an
// iteration is arbitrary: a loop whose result must be reproducible gives each
// iteration its own output.
package parallel

import (
	"sync"
	"sync/atomic"
)

// A Job is a pointer to the arguments of a loop. Do runs one iteration.
type Job[J any] interface {
	*J
	Do(i int, s *Scratch)
}

type doer interface{ Do(i int, s *Scratch) }

// A Runner runs loops for one goroutine at a time. The zero value is ready.
type Runner struct {
	// Limit is the most threads a loop may use. Zero means Cores.
	Limit int
	// Scratch is the caller's memory. What is taken from it before a loop
	// may be shared with the loop's iterations.
	Scratch
	// Stop, if not nil, is asked before each iteration, on any thread. Once it says
	// yes, a loop skips the rest, and its result is of no use.
	Stop stopper

	depth  int     // open calls to Enter
	procs  int     // Cores at the outermost one
	board  *board  // from the first loop on several threads until the outermost Leave
	script *Script // that is keeping the loops, or nil
	jobs   []any   // one reusable *J for each type of job seen
}

type stopper interface{ Stopped() bool }

var runners = sync.Pool{New: func() any { return new(Runner) }}

// Get borrows a Runner for a one-off call.
func Get() *Runner { return runners.Get().(*Runner) }

// Put returns a Runner that Get gave.
func Put(r *Runner) { runners.Put(r) }

// callers counts the goroutines between Enter and Leave.
var callers atomic.Int32

// Enter counts the caller as occupying a core until Leave, so that concurrent
// callers do not start more workers than there are cores left. Calls may nest.
func (r *Runner) Enter() {
	if r.depth++; r.depth == 1 {
		r.procs = Cores()
		callers.Add(1)
	}
}

// Leave undoes Enter.
func (r *Runner) Leave() {
	if r.depth--; r.depth > 0 {
		return
	}
	callers.Add(-1)
	if r.board != nil {
		r.board.release()
		r.board = nil
	}
}

// Threads returns how many threads a loop started now could use. It may steer
// how work is divided, but never the order of a sum.
func (r *Runner) Threads() int {
	r.Enter()
	defer r.Leave()
	n := max(r.procs-int(callers.Load())+1, 1)
	if r.Limit > 0 {
		n = min(n, r.Limit)
	}
	return n
}

// For calls Do on a copy of job for each i in [0, n). It allocates nothing once
// r has seen the type J. A panic in Do reaches the caller, after every thread
// has left the loop. Do must not use r.
func For[J any, P Job[J]](r *Runner, n int, job J) {
	if r.script != nil {
		r.run(n, keep[J, P](r, n, &job))
		return
	}
	held := P(Held[J](r))
	*held = job
	defer func() { *held = *new(J) }() // let go of the caller's memory
	r.run(n, held)
}

// Held returns r's own T, for what a loop's job must point to without an allocation.
func Held[T any](r *Runner) *T {
	for _, j := range r.jobs {
		if p, ok := j.(*T); ok {
			return p
		}
	}
	r.jobs = append(r.jobs, new(T))
	return r.jobs[len(r.jobs)-1].(*T)
}

// Each is For with a closure, which costs an allocation.
func Each(r *Runner, n int, f func(i int)) { r.run(n, closure(f)) }

type closure func(int)

func (f closure) Do(i int, _ *Scratch) { f(i) }

func (r *Runner) run(n int, job doer) {
	threads := 1
	if n > 1 {
		r.Enter()
		defer r.Leave()
		threads = r.Threads()
	}
	if rec := recording.Load(); rec != nil {
		rec.run(r, n, max(min(threads, n), 1), job)
		return
	}
	if threads == 1 {
		r.serially(n, job)
		return
	}
	if r.board == nil {
		r.board = takeBoard(r.procs)
	}
	r.board.invite(threads-1, max(r.procs-int(callers.Load()), 1))
	if failure := r.board.run(r, n, min(threads, n), job); failure != nil {
		panic(*failure)
	}
}

func (r *Runner) serially(n int, job doer) {
	for i := 0; i < n && !r.stopped(); i++ {
		r.do(job, i)
	}
}

func (r *Runner) stopped() bool { return r.Stop != nil && r.Stop.Stopped() }
