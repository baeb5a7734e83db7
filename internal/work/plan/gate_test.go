package plan

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestGateAdmitsInOrder(t *testing.T) {
	for name, limits := range map[string]struct{ threads, floats int }{
		"threads": {1, 1000},
		"memory":  {8, 150},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := newGate(limits.threads, limits.floats)
			first, _ := g.enter(t.Context(), 100)
			ctx, cancel := context.WithCancel(t.Context())
			var order []int
			for i, ctx := range []context.Context{t.Context(), ctx, t.Context(), t.Context()} {
				go func() {
					ws, err := g.enter(ctx, 100)
					if errors.Is(err, context.Canceled) {
						return
					}
					order = append(order, i)
					g.leave(ws)
				}()
				synctest.Wait()
			}
			if len(order) > 0 || name == "memory" && g.borrow(1) != nil {
				t.Errorf("%s: someone passed a full gate", name)
			}
			cancel()
			synctest.Wait()
			g.leave(first)
			synctest.Wait()
			if !slices.Equal(order, []int{0, 2, 3}) {
				t.Errorf("%s: admitted %v", name, order)
			}
		})
	}
}

func TestGateKeepsItsLimits(t *testing.T) {
	g := newGate(3, 100)
	var inside atomic.Int32
	var wg sync.WaitGroup
	for seed := range uint64(16) {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 1))
			for range 200 {
				ctx, cancel := context.WithCancel(t.Context())
				if rng.IntN(3) == 0 {
					go cancel()
				}
				need := 1 + rng.IntN(70)
				ws, err := g.enter(ctx, need)
				cancel()
				if err != nil {
					continue
				}
				g.mu.Lock()
				held := g.lent + g.spare
				g.mu.Unlock()
				if n := inside.Add(1); n > 3 || held > 100 || ws.size < need {
					t.Errorf("%d callers hold %d floats, and one has %d of %d", n, held, ws.size, need)
				}
				runtime.Gosched()
				inside.Add(-1)
				g.leave(ws)
			}
		})
	}
	wg.Wait()
	if g.callers.Load() != 0 || g.lent != 0 || !g.floats.TryAcquire(100) || len(g.idle) > 3 {
		t.Errorf("afterwards: %d callers, %d floats lent, %d idle workspaces", g.callers.Load(), g.lent, len(g.idle))
	}
}
