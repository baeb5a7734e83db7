package parallel

import (
	"reflect"
	"sync/atomic"
	"time"
)

// A Loop is the times that Record took of one loop.
type Loop struct {
	Job     reflect.Type
	Before  time.Duration // the serial stretch since the last loop
	InCall  bool          // the caller spent that between Enter and Leave
	Threads int
	Tasks   []time.Duration
	// Floats of scratch: those that the caller holds, and the most that a task took.
	Shared, Private int
}

type recorder struct {
	threads   int
	rehearsal bool
	loops     []Loop
	inside    bool // a loop is running
	start     time.Time
	last      time.Duration
}

var recording atomic.Pointer[recorder]

// Record runs f with its work divided as for so many threads, but on the caller's alone, and
// returns the times of its loops. The last has no tasks. No other goroutine may start a loop meanwhile.
func Record(threads int, f func()) []Loop { return (&recorder{threads: threads}).record(f) }

// Rehearse is Record with only the caller's share of each loop, so whatever f computes is rubbish.
// The caller then keeps the pace that it would have among so many threads. In Record it comes back
// to its code so much later that the caches and branch predictors have lost that.
func Rehearse(threads int, f func()) []Loop {
	return (&recorder{threads: threads, rehearsal: true}).record(f)
}

func (rec *recorder) record(f func()) []Loop {
	rec.start = time.Now()
	recording.Store(rec)
	defer recording.Store(nil)
	f()
	return append(rec.loops, Loop{Before: rec.lap()})
}

// Recording reports whether Record is running.
func Recording() bool { return recording.Load() != nil }

// Lap is for an iteration that claims tasks by itself. It tells Record that one has ended.
func Lap() {
	if rec := recording.Load(); rec != nil && rec.inside {
		rec.endTask()
	}
}

func (rec *recorder) lap() time.Duration {
	before := rec.last
	rec.last = time.Since(rec.start)
	return rec.last - before
}

func (rec *recorder) endTask() {
	l := &rec.loops[len(rec.loops)-1]
	l.Tasks = append(l.Tasks, rec.lap())
}

// run runs a loop and times it. One within another counts as part of that one's task.
func (rec *recorder) run(r *Runner, n, threads int, job doer) {
	if rec.inside {
		r.serially(n, job)
		return
	}
	before := rec.lap()
	rec.loops = append(rec.loops, Loop{reflect.TypeOf(job), before, r.depth > 1, threads, make([]time.Duration, 0, n), r.top.floats, 0})
	rec.inside = true
	defer func() { rec.inside = false }()
	if rec.rehearsal {
		n /= threads
	}
	l := &rec.loops[len(rec.loops)-1]
	r.peak = r.top.floats
	rec.lap()
	for i := 0; i < n && !r.stopped(); i++ {
		r.do(job, i)
		rec.endTask()
	}
	l.Private = r.peak - r.top.floats
}
