package plan

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/quern/quern/internal/files/limit"
	"github.com/quern/quern/internal/metal/parallel"
)

// A gate lends workspaces to callers, in order of arrival, within limits on how
// many compute at once and on the memory of all workspaces, lent or idle.
//
// It must hold no sync.Pool: the runtime would keep that, and so the whole of a
// replaced model, alive for two more collections.
type gate struct {
	maxThreads int // or 0 to follow GOMAXPROCS
	maxFloats  int
	floats     *semaphore.Weighted
	callers    atomic.Int32

	mu          sync.Mutex
	turns       chan struct{} // a place for each thread; waiting for one allocates nothing
	lent, spare int           // floats
	idle        []*workspace
}

func newGate(threads, floats int) gate {
	return gate{maxThreads: threads, maxFloats: floats, floats: semaphore.NewWeighted(int64(floats))}
}

// currentTurns follows a change of GOMAXPROCS.
func (g *gate) currentTurns() chan struct{} {
	threads := g.maxThreads
	if threads == 0 {
		threads = parallel.Cores()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if cap(g.turns) != threads {
		g.turns = make(chan struct{}, threads)
	}
	return g.turns
}

// share returns how many of the threads each caller may use now.
func (g *gate) share(threads int) int { return max(threads/int(g.callers.Load()), 1) }

// enter waits for a turn and for need floats, which must be within the limit.
func (g *gate) enter(ctx context.Context, need int) (*workspace, error) {
	defer limit.Begin(ctx, limit.Queued).End()
	turns := g.currentTurns()
	select {
	case turns <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := g.floats.Acquire(ctx, int64(need)); err != nil {
		<-turns
		return nil, err
	}
	g.callers.Add(1)
	ws := g.take(need)
	ws.turns, ws.threads = turns, cap(turns)
	return ws, nil
}

// leave undoes enter.
func (g *gate) leave(ws *workspace) {
	turns := ws.turns
	g.callers.Add(-1)
	g.giveBack(ws)
	<-turns
}

// borrow gives a caller another workspace, if that keeps nobody waiting.
func (g *gate) borrow(need int) *workspace {
	if !g.floats.TryAcquire(int64(need)) {
		return nil
	}
	return g.take(need)
}

// giveBack undoes borrow.
func (g *gate) giveBack(ws *workspace) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lent -= ws.size
	g.spare += ws.size
	g.idle = append(g.idle, ws)
	g.floats.Release(int64(ws.size))
}

// take returns a workspace for need floats that have been acquired. It prefers the
// one that was used last, and leaves any allocation to be done outside the lock.
func (g *gate) take(need int) *workspace {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.idle) == 0 {
		g.idle = append(g.idle, new(workspace))
	}
	i := len(g.idle) - 1
	for i > 0 && g.idle[i].size < need {
		i--
	}
	ws := g.pop(i)
	if extra := ws.size - need; extra < 0 || extra > 0 && !g.floats.TryAcquire(int64(extra)) {
		ws.size = need
		ws.free()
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
