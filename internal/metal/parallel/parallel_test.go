package parallel

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"
)

func setProcs(t *testing.T, n int) {
	before, crowded := runtime.GOMAXPROCS(n), Crowd.Swap(true)
	t.Cleanup(func() {
		runtime.GOMAXPROCS(before)
		Crowd.Store(crowded)
	})
}

// counting counts the visits to each index, through scratch that no other thread may share.
type counting struct{ visits []int }

func (c *counting) Do(i int, s *Scratch) {
	own := s.Ints(1)
	own[0] = i
	s.Floats(100)[0] = 0
	runtime.Gosched()
	c.visits[own[0]]++
}

func TestEveryIndexRunsOnce(t *testing.T) {
	for _, procs := range []int{1, 3, 16, 64} {
		setProcs(t, procs)
		for _, callers := range []int{1, 3, 16} {
			var wg sync.WaitGroup
			for range callers {
				wg.Go(func() {
					r := Get()
					defer Put(r)
					for _, n := range []int{0, 1, 2, 3, 8, 9, 10, 39, 64, 65, 200} {
						visits := make([]int, n)
						For(r, n, counting{visits})
						if !slices.Equal(visits, slices.Repeat([]int{1}, n)) {
							t.Errorf("%d callers on %d processors: visits %v", callers, procs, visits)
						}
					}
				})
			}
			wg.Wait()
		}
	}
}

// meet runs a loop whose n iterations wait for each other, so that each has a thread to itself.
func meet(t *testing.T, r *Runner, n int, then func(i int)) {
	var arrived atomic.Int32
	deadline := time.Now().Add(time.Minute)
	Each(r, n, func(i int) {
		for arrived.Add(1); int(arrived.Load()) < n; runtime.Gosched() {
			if time.Now().After(deadline) {
				t.Errorf("only %d of %d threads came", arrived.Load(), n)
				return
			}
		}
		then(i)
	})
}

func TestIdleWorkersParkAndWake(t *testing.T) {
	setProcs(t, 4)
	for range 3 {
		meet(t, new(Runner), 4, func(int) {})
		for _, w := range workers.all() {
			for deadline := time.Now().Add(time.Minute); !w.parked.Load(); time.Sleep(time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatal("an idle worker still spins")
				}
			}
		}
	}
}

func TestEveryThreadComes(t *testing.T) {
	for _, n := range []int{3, 64, 80} {
		setProcs(t, n)
		meet(t, new(Runner), n, func(int) {})
	}
}

func TestConcurrentCallersGetTheirOwnWorkers(t *testing.T) {
	const callers, each = 3, 4
	setProcs(t, callers*each)
	var entered, inside, wg sync.WaitGroup
	entered.Add(callers)
	inside.Add(callers * each)
	for range callers {
		wg.Go(func() {
			r := &Runner{Limit: each}
			r.Enter()
			defer r.Leave()
			Each(r, each, func(int) {}) // which takes a board
			entered.Done()
			entered.Wait()
			meet(t, r, each, func(int) {
				inside.Done()
				inside.Wait()
			})
		})
	}
	wg.Wait()
}

// Short loops end before some workers have read them, and differ in all that those read.
func TestLateWorkersClaimNothing(t *testing.T) {
	setProcs(t, 5)
	var r Runner
	var visits [9]atomic.Int32
	rng := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		n := rng.IntN(len(visits))
		r.Limit = rng.IntN(5)
		Each(&r, n, func(i int) { visits[i].Add(1) })
		for i := range visits {
			if got := visits[i].Swap(0); (got == 1) != (i < n) || got > 1 {
				t.Fatalf("iteration %d of %d ran %d times", i, n, got)
			}
		}
	}
}

func TestNoMoreThreadsThanCores(t *testing.T) {
	setProcs(t, runtime.NumCPU()+5)
	Crowd.Store(false)
	if got := new(Runner).Threads(); got > runtime.NumCPU() {
		t.Errorf("%d threads on %d cores", got, runtime.NumCPU())
	}
}

func TestRecord(t *testing.T) {
	const nap = 2 * time.Millisecond
	var r Runner
	loops := Record(64, func() {
		time.Sleep(nap)
		Each(&r, r.Threads(), func(i int) {
			if i == 5 { // a loop within a task is part of that task
				Each(new(Runner), 2, func(int) { time.Sleep(nap) })
			}
		})
		Each(&Runner{Limit: 2}, 3, func(int) { Lap() })
	})
	if len(loops) != 3 || loops[0].Threads != 64 || len(loops[0].Tasks) != 64 || loops[1].Threads != 2 || len(loops[1].Tasks) != 6 {
		t.Fatalf("recorded %v", loops)
	}
	if loops[0].Before < nap || loops[0].Tasks[5] < 2*nap || Recording() {
		t.Errorf("recorded %v", loops[0])
	}
}

func TestRehearse(t *testing.T) {
	var r Runner
	visits := make([]int, 9)
	loops := Rehearse(4, func() { For(&r, len(visits), counting{visits}) })
	if len(loops) != 2 || len(loops[0].Tasks) != 2 || loops[0].Private != WholeLines(100) || !slices.Equal(visits, []int{1, 1, 0, 0, 0, 0, 0, 0, 0}) {
		t.Errorf("recorded %v, and ran %v", loops, visits)
	}
}

// adding adds one to each of its floats, through scratch of its own.
type adding struct{ to []float32 }

func (a *adding) Do(i int, s *Scratch) {
	own := s.Floats(1)
	own[0] = 1
	a.to[i] += own[0]
}

func TestScript(t *testing.T) {
	setProcs(t, 3)
	var s Script
	var shared []float32
	r, calls := new(Runner), 0
	f := func() {
		defer r.Release(r.Mark())
		calls++
		shared = r.Floats(2)
		For(r, 2, adding{shared})
		For(r, 1, adding{shared[1:]})
	}
	r.Floats(100)
	r.Release(Mark{})
	for i, step := range []struct {
		change func()
		calls  int
	}{{func() {}, 1}, {func() {}, 1}, {func() { r.Limit = 1 }, 2}, {func() {}, 2}, {s.Forget, 3}, {func() { r.Floats(1) }, 4}, {func() {}, 4}} {
		step.change()
		mark := r.Mark()
		clear(r.floats)
		if s.Run(r, f); calls != step.calls || !slices.Equal(shared, []float32{1, 2}) || r.Mark() != mark {
			t.Errorf("run %d: %d calls have made %v", i, calls, shared)
		}
	}
	if n := testing.AllocsPerRun(10, func() { s.Forget(); s.Run(r, f) }); n > 0 {
		t.Errorf("%v allocations to keep the loops again", n)
	}
}

func TestPanicReachesTheCallerLast(t *testing.T) {
	setProcs(t, 4)
	r := new(Runner)
	for culprit := range 4 { // the caller, then each worker
		var finished atomic.Int32
		func() {
			defer func() {
				if p := recover(); p != culprit || finished.Load() != 3 {
					t.Errorf("recovered %v with %d other threads done, want %d with 3", p, finished.Load(), culprit)
				}
			}()
			meet(t, r, 4, func(i int) {
				if i == culprit {
					panic(i)
				}
				time.Sleep(2 * time.Millisecond)
				finished.Add(1)
			})
		}()
		if r.Threads() != 4 || new(Runner).Threads() != 4 || r.Mark() != (Mark{}) {
			t.Fatal("the panic left a core or scratch memory taken")
		}
	}
}

// As t.Fatal does, in a user's image or data set.
func TestGoexitLeavesThePoolWhole(t *testing.T) {
	setProcs(t, 3)
	for culprit := range 3 { // the caller, then each worker
		ended := make(chan any)
		go func() {
			defer func() { ended <- recover() }()
			meet(t, new(Runner), 3, func(i int) {
				if i == culprit {
					runtime.Goexit()
				}
			})
		}()
		if p := <-ended; (p == nil) != (culprit == 0) {
			t.Errorf("thread %d exits, and the caller recovers %v", culprit, p)
		}
		meet(t, new(Runner), 3, func(int) {})
	}
}

func TestACallerAvoidsBusyWorkers(t *testing.T) {
	const count, among = 3, 9
	var held []*board
	for range 3 {
		held = append(held, takeBoard(among+1))
		held[len(held)-1].invite(count, among)
	}
	held[0].release()
	for _, b := range held[1:] {
		defer b.release()
		b.invite(count, among)
	}
	if apart := (held[1].start.Load() - held[2].start.Load() + among) % among; apart < count || among-apart < count {
		t.Errorf("two runs of %d workers start %d apart", count, apart)
	}
}

func TestLimit(t *testing.T) {
	setProcs(t, 7)
	for _, limit := range []int{1, 2, 3} {
		var running atomic.Int32
		Each(&Runner{Limit: limit}, 12, func(int) {
			if n := running.Add(1); int(n) > limit {
				t.Errorf("%d threads under a limit of %d", n, limit)
			}
			time.Sleep(time.Millisecond)
			running.Add(-1)
		})
	}
}

func TestOtherCallersKeepTheirCores(t *testing.T) {
	setProcs(t, 3)
	var r Runner
	for _, want := range []int{2, 1, 1} {
		other := new(Runner)
		other.Enter()
		defer other.Leave()
		if got := r.Threads(); got != want {
			t.Errorf("%d threads, want %d", got, want)
		}
	}
}

// testing.AllocsPerRun would set GOMAXPROCS to 1, and so leave the workers out.
func TestWarmLoopsDoNotAllocate(t *testing.T) {
	// The runtime allocates by itself as it starts threads and parks goroutines, until each
	// processor has 128 spare records of a wait. A quarter of the loops must be more than that.
	const loops = 2000
	for _, procs := range []int{1, 3} {
		setProcs(t, procs)
		r, job := new(Runner), counting{make([]int, 6)}
		mallocs := func(loops int) uint64 {
			for range loops {
				For(r, len(job.visits), job)
			}
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return stats.Mallocs
		}
		warm := mallocs(10)
		if n := mallocs(loops) - warm; n > loops/4 {
			t.Errorf("%d loops on %d processors make %d allocations", loops, procs, n)
		}
	}
}

func TestScratch(t *testing.T) {
	var s Scratch
	take := func() (all [][]float32) {
		for i, n := range []int{1, 17, 0, 1000, 3, hugePage} {
			buf := s.Floats(n)
			if len(buf) != n || cap(buf) != n || n > 0 && uintptr(unsafe.Pointer(&buf[0]))%64 != 0 {
				t.Fatalf("asked for %d floats, got %d of %d at %p", n, len(buf), cap(buf), buf)
			}
			if n > 0 {
				buf[0], buf[n-1] = float32(i), float32(i)
			}
			all = append(all, buf)
		}
		for i, buf := range all {
			if len(buf) > 0 && (buf[0] != float32(i) || buf[len(buf)-1] != float32(i)) {
				t.Errorf("slice %d was overwritten", i)
			}
		}
		s.Release(Mark{})
		return all
	}
	take()
	if warm, again := take(), take(); &warm[0][0] != &again[0][0] {
		t.Error("released memory was not reused")
	}
}
