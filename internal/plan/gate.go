package plan

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// A gate lends workspaces to callers, in order of arrival, within limits on how
// many compute at once and on the memory of all workspaces, lent or idle.
type gate struct {
	maxThreads int // or 0 to follow GOMAXPROCS
	maxFloats  int

	callers atomic.Int32 // changed only under mu

	mu          sync.Mutex
	lent, spare int // floats
	idle        []*workspace
	head, tail  *waiter
	waiters     sync.Pool // that have been served
}

type waiter struct {
	need    int
	granted chan *workspace
	gone    bool
	next    *waiter
}

func (g *gate) threads() int {
	if g.maxThreads > 0 {
		return g.maxThreads
	}
	return runtime.GOMAXPROCS(0)
}

// share returns how many of the threads each caller may use now.
func (g *gate) share(threads int) int { return max(threads/int(g.callers.Load()), 1) }

// enter waits for a turn and for need floats, which must be within the limit.
func (g *gate) enter(ctx context.Context, need int) (*workspace, error) {
	threads := g.threads()
	g.mu.Lock()
	if g.head == nil {
		if ws := g.admit(need, threads); ws != nil {
			g.mu.Unlock()
			return ws, nil
		}
	}
	w, ok := g.waiters.Get().(*waiter)
	if !ok {
		w = &waiter{granted: make(chan *workspace, 1)}
	}
	w.need, w.next = need, nil
	if g.head == nil {
		g.head = w
	} else {
		g.tail.next = w
	}
	g.tail = w
	g.mu.Unlock()

	select {
	case ws := <-w.granted:
		g.waiters.Put(w)
		return ws, nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	w.gone = true
	select {
	case ws := <-w.granted:
		g.callers.Add(-1)
		g.put(ws)
	default:
	}
	g.wake(threads)
	return nil, ctx.Err()
}

// leave undoes enter.
func (g *gate) leave(ws *workspace) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.callers.Add(-1)
	g.put(ws)
	g.wake(ws.threads)
}

// borrow gives a caller another workspace, if that keeps nobody waiting.
func (g *gate) borrow(need int) *workspace {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.head != nil {
		return nil
	}
	return g.take(need)
}

// giveBack undoes borrow.
func (g *gate) giveBack(ws *workspace) {
	threads := g.threads()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.put(ws)
	g.wake(threads)
}

// wake admits as many waiters as fit.
func (g *gate) wake(threads int) {
	for g.head != nil {
		w := g.head
		if w.gone {
			g.head = w.next
			continue
		}
		ws := g.admit(w.need, threads)
		if ws == nil {
			return
		}
		g.head = w.next // first, because once granted, w may be reused
		w.granted <- ws
	}
}

func (g *gate) admit(need, threads int) *workspace {
	if int(g.callers.Load()) >= threads {
		return nil
	}
	ws := g.take(need)
	if ws != nil {
		ws.threads = threads
		g.callers.Add(1)
	}
	return ws
}

// take reserves need floats, or returns nil. It prefers the workspace that was
// used last, and leaves any allocation to be done outside the lock.
func (g *gate) take(need int) *workspace {
	if need > g.maxFloats-g.lent {
		return nil
	}
	i := len(g.idle) - 1
	for i > 0 && g.idle[i].size < need {
		i--
	}
	var ws *workspace
	if i < 0 {
		ws = new(workspace)
	} else {
		ws = g.pop(i)
	}
	if ws.size < need {
		ws.size, ws.memory = need, nil
	}
	g.lent += ws.size
	for g.spare > g.maxFloats-g.lent {
		g.pop(0)
	}
	return ws
}

func (g *gate) pop(i int) *workspace {
	ws := g.idle[i]
	g.idle = slices.Delete(g.idle, i, i+1)
	g.spare -= ws.size
	return ws
}

func (g *gate) put(ws *workspace) {
	g.lent -= ws.size
	g.spare += ws.size
	g.idle = append(g.idle, ws)
}
