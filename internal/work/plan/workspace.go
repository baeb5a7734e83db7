package plan

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/tensor"
)

// A workspace is what running a schedule takes.
type workspace struct {
	size     int       // floats that the gate has reserved
	memory   []float32 // allocated on first use
	place    place
	runner   parallel.Runner
	operands []graph.Operand
	scripts  []script // of the steps that it ran last

	// For the workspace that a caller entered with.
	turns   chan struct{}   // where it holds a place
	threads int             // the gate's limit at that time
	crew    parallel.Runner // runs lanes
	job     job
}

// A job is a call in progress.
type job struct {
	call
	ctx             context.Context
	deadline        time.Time // ctx's, or zero
	gate            *gate
	home            *workspace
	inputs, outputs []*tensor.Tensor
	next            atomic.Int64          // the first slice that no lane has claimed
	failure         atomic.Pointer[error] // of a step
}

// serve runs a call. Threads share the work of each step, unless it is faster
// to give each a lane of whole slices: lanes need no synchronising, and keep
// their values in their own core's cache.
func (ws *workspace) serve(ctx context.Context, g *gate, c call, outputs, inputs []*tensor.Tensor) error {
	j := &ws.job
	j.start(ctx, g, c, outputs, inputs)
	j.home = ws
	defer j.forget()

	if n := c.slices(); n > 1 {
		ws.crew.Limit = g.share(ws.threads)
		threads := ws.crew.Threads()
		if lanes := min(threads, n, g.maxFloats/max(c.floats(), 1)); lanes > 1 && c.suitsLanes(lanes, threads) {
			parallel.For(&ws.crew, lanes, lane{j})
			return j.err()
		}
	}
	ws.runner.Enter()
	defer ws.runner.Leave()
	for i := 0; i < c.slices() && j.err() == nil; i++ {
		ws.run(j, i, ws.threads)
	}
	return j.err()
}

func (j *job) start(ctx context.Context, g *gate, c call, outputs, inputs []*tensor.Tensor) {
	j.call, j.ctx, j.gate = c, ctx, g
	// Copying the lists lets the caller keep them on its stack.
	j.inputs, j.outputs = append(j.inputs[:0], inputs...), append(j.outputs[:0], outputs...)
	j.deadline, _ = ctx.Deadline()
	j.next.Store(0)
	j.failure.Store(nil)
}

// err reports whether the call should stop. It reads the clock itself because,
// while every core is computing, the context's timer fires only once the
// scheduler preempts one of them, some 10 ms later.
func (j *job) err() error {
	if err := j.failure.Load(); err != nil {
		return *err
	}
	err := j.ctx.Err()
	if err == nil && !j.deadline.IsZero() && time.Until(j.deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return err
}

// Stopped serves [parallel.Runner.Stop].
func (j *job) Stopped() bool { return j.err() != nil }

// forget lets go of the caller's memory.
func (j *job) forget() {
	j.ctx = nil
	clear(j.inputs)
	clear(j.outputs)
}

// A lane runs whole slices on one thread. All but the first give way to other callers.
type lane struct{ *job }

func (l *lane) Do(number int, _ *parallel.Scratch) {
	ws := l.home
	if number > 0 {
		if ws = l.gate.borrow(l.floats()); ws == nil {
			return
		}
		defer l.gate.giveBack(ws)
	}
	ws.runner.Enter()
	defer ws.runner.Leave()
	for number < l.gate.share(l.home.threads) && l.err() == nil {
		i := int(l.next.Add(1) - 1)
		if i >= l.slices() {
			return
		}
		ws.run(l.job, i, 1)
		parallel.Lap()
	}
}

// run computes slice i on its share of the threads, unless the call is cancelled.
func (ws *workspace) run(j *job, i, threads int) {
	s := j.full
	if i == j.slices()-1 {
		s = j.last
	}
	ws.reserve(max(j.full.size, j.last.size))
	p := &ws.place
	defer p.forget()
	ws.load(j, s, i, p, ws.memory, threads)
	if ws.compute(j, s.steps, p, threads) {
		ws.store(j, s, i, p)
	}
}

func (ws *workspace) reserve(floats int) {
	if len(ws.memory) < floats {
		ws.free() // so that the old can be collected to make room
		ws.memory = parallel.Alloc(floats)
	}
}

func (ws *workspace) free() { ws.memory, ws.scripts = nil, nil }
