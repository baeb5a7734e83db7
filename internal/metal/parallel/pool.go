package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quern/quern/internal/simd"
)

// Waking a parked goroutine takes longer than a small layer does, and may move it
// to another core, away from its data. So threads spin before they park.
const (
	// SpinInCall is how long a worker waits for the next loop while a caller is between Enter and Leave.
	SpinInCall = 400 * time.Microsecond
	// SpinIdle is how long it waits otherwise. A container's quota pays for that after every call.
	SpinIdle   = 80 * time.Microsecond
	yieldEvery = 5 * time.Microsecond
	// A worker also gives way to other goroutines, at the best moment: no iteration
	// is held. That takes a lock which all of them share, so it is rarer.
	giveWayEvery = 40 * time.Microsecond
)

// A linePair keeps fields out of each other's cache lines, which are fetched in twos.
type linePair [128]byte

// A list only grows, so that reading it takes no lock.
type list[T any] struct {
	mu    sync.Mutex
	items atomic.Pointer[[]*T]
}

func (l *list[T]) all() []*T {
	if p := l.items.Load(); p != nil {
		return *p
	}
	return nil
}

// atLeast returns the first n items, and makes any that are missing.
func (l *list[T]) atLeast(n int, create func(index int) *T) []*T {
	if all := l.all(); len(all) >= n {
		return all[:n]
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	all := l.all()
	for len(all) < n {
		all = append(all, create(len(all)))
	}
	l.items.Store(&all)
	return all[:n]
}

var workers list[worker]

type worker struct {
	parked  atomic.Bool
	wake    chan struct{}
	index   int
	_       linePair
	scratch Scratch
	_       linePair
}

func startWorker(index int) *worker {
	w := &worker{index: index, wake: make(chan struct{}, 1)}
	go w.serve()
	return w
}

func (w *worker) rouse() {
	if w.parked.Load() && w.parked.CompareAndSwap(true, false) {
		w.wake <- struct{}{}
	}
}

func (w *worker) serve() {
	defer func() { go w.serve() }() // an iteration has called runtime.Goexit
	var l loop
	var share int
	invited := func() (ok bool) {
		for _, b := range boards.all() {
			if l, share, ok = b.offer(w.index); ok {
				break
			}
		}
		return ok
	}
	for {
		w.await(invited)
		l.work(share, &w.scratch)
	}
}

// await returns once ready has come true.
func (w *worker) await(ready func() bool) {
	for {
		for spent := time.Duration(0); spent < SpinIdle || spent < SpinInCall && callers.Load() > 0; spent += giveWayEvery {
			if spin(giveWayEvery, ready) {
				return
			}
			runtime.Gosched()
		}
		w.parked.Store(true)
		if ready() { // a caller may have looked just before
			w.rouse()
		}
		<-w.wake
	}
}

// spin polls ready for about d and reports whether it came true. It offers its
// core meanwhile: on a busy machine, the thread that it waits for may need it.
func spin(d time.Duration, ready func() bool) bool {
	var start time.Time
	for nextYield := yieldEvery; ; {
		for range 32 {
			if ready() {
				return true
			}
			simd.Pause()
		}
		if start.IsZero() {
			start = time.Now()
		}
		switch spent := time.Since(start); {
		case spent > d:
			return false
		case spent > nextYield:
			yieldCore()
			nextYield = spent + yieldEvery
		}
	}
}
