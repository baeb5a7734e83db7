package plan

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quern/quern/internal/files/limit"
	"github.com/quern/quern/tensor"
)

// A crowd is the calls of one sample that wait to run a schedule which mostly reads weights. The
// first of them waits at the gate, and then runs a group, so that the weights are read once for all.
// No call waits for company: one that finds a thread idle does not come here.
type crowd struct {
	joint []*step // for each of the schedule's steps: its form for a whole group, or nil
	most  int     // in a group

	thronged atomic.Bool  // the last group had company
	pause    atomic.Int32 // calls that take the last thread before one looks for company again

	mu    sync.Mutex
	queue []*member
	spare []*member
}

// A member is a call in a crowd.
type member struct {
	job
	place  place
	queued limit.Span
	wake   chan bool // true once it is done, false when it is first in the queue
	group  []*member // that it leads
}

// expects reports whether a new call may have company. When every thread computes, the other callers
// wait in Go's scheduler, where they cannot be seen, so now and then a call must step aside and look.
func (c *crowd) expects(g *gate) bool {
	if c.thronged.Load() {
		return true
	}
	callers := int(g.callers.Load())
	if callers == 0 {
		return false
	}
	idle := cap(g.currentTurns()) - callers
	return idle < 1 || idle == 1 && c.pause.Add(-1) < 0
}

// run is Executor.Run for a member.
func (c *crowd) run(ctx context.Context, g *gate, one call, outputs, inputs []*tensor.Tensor) error {
	m, first := c.join(ctx, g, one, outputs, inputs)
	defer c.retire(m)
	if !first {
		select {
		case done := <-m.wake:
			if done {
				return m.err()
			}
		case <-ctx.Done():
			if c.quit(m) {
				return ctx.Err()
			}
			<-m.wake // its group is using the caller's memory
			return m.err()
		}
	}
	ws, err := g.enter(ctx, c.most*one.full.stride())
	if err != nil {
		c.quit(m)
		return err
	}
	runtime.Gosched() // so that callers who are ready to run can join
	if c.form(m, ws.threads-int(g.callers.Load())) {
		runtime.Gosched() // Go keeps a goroutine that this one has woken from an idle core for 0.1 ms
	}
	finished := false
	defer func() {
		g.leave(ws)
		for _, other := range m.group[1:] {
			if !finished {
				other.failure.Store(&errAbandoned)
			}
			other.wake <- true
		}
	}()
	ws.runGroup(m.group)
	finished = true
	return m.err()
}

var errAbandoned = errors.New("a call that ran along with this one panicked")

func (c *crowd) join(ctx context.Context, g *gate, one call, outputs, inputs []*tensor.Tensor) (m *member, first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(c.spare) - 1; last >= 0 {
		m, c.spare = c.spare[last], c.spare[:last]
	} else {
		m = &member{wake: make(chan bool, 1)}
	}
	m.start(ctx, g, one, outputs, inputs)
	m.queued, c.queue = limit.Begin(ctx, limit.Queued), append(c.queue, m)
	return m, len(c.queue) == 1
}

// quit takes m out of the queue, unless a group has.
func (c *crowd) quit(m *member) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.queue, m)
	if i >= 0 {
		c.take(i, i+1)
	}
	if i == 0 && len(m.wake) > 0 {
		<-m.wake
	}
	return i >= 0
}

// form gives the first member its group, and leaves a share for each idle thread. It reports whether any call is left.
func (c *crowd) form(m *member, idle int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.thronged.Store(len(c.queue) > 1)
	c.pause.Store(maxGroup)
	n := min((len(c.queue)-1)/(max(idle, 0)+1)+1, c.most)
	m.group = append(m.group[:0], c.queue[:n]...)
	c.take(0, n)
	return len(c.queue) > 0
}

// take removes some of the queue, and wakes whoever that leaves first.
func (c *crowd) take(from, to int) {
	for _, m := range c.queue[from:to] {
		m.queued.End()
	}
	if c.queue = slices.Delete(c.queue, from, to); from == 0 && len(c.queue) > 0 {
		c.queue[0].wake <- false
	}
}

func (c *crowd) retire(m *member) {
	m.forget()
	m.place.forget()
	m.queued = limit.Span{}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spare = append(c.spare, m)
}
