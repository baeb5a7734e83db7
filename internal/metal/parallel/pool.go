package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Waking a parked goroutine takes longer than a small layer does, and may move it
// to another core, away from its data. So threads spin before they park.
const (
	spinFor    = 400 * time.Microsecond
	yieldEvery = 5 * time.Microsecond
	// A worker also gives way to other goroutines, at the best moment: no iteration
	// is held. That takes a lock which all of them share, so it is rarer.
	giveWayEvery = 40 * time.Microsecond
)

type worker struct {
	offer   atomic.Pointer[Runner] // nil when idle, taken while working
	parked  atomic.Bool
	wake    chan struct{}
	_       [128]byte
	scratch Scratch
}

var (
	taken   = new(Runner)
	growing sync.Mutex
	pool    atomic.Pointer[[]*worker]
)

// workers returns the first n workers, starting any that are missing.
func workers(n int) []*worker {
	if p := pool.Load(); p != nil && len(*p) >= n {
		return (*p)[:n]
	}
	growing.Lock()
	defer growing.Unlock()
	var all []*worker
	if p := pool.Load(); p != nil {
		all = *p
	}
	for len(all) < n {
		w := &worker{wake: make(chan struct{}, 1)}
		all = append(all, w)
		go w.serve()
	}
	pool.Store(&all)
	return all[:n]
}

// startWorkers offers the loop to at most n idle workers.
func (r *Runner) startWorkers(n int) {
	r.workers = r.workers[:0]
	for _, w := range workers(max(r.procs-int(callers.Load()), 0)) {
		if len(r.workers) == n {
			break
		}
		r.pending.Add(1)
		if !w.offer.CompareAndSwap(nil, r) {
			r.pending.Add(-1)
			continue
		}
		r.workers = append(r.workers, w)
		if w.parked.Load() && w.parked.CompareAndSwap(true, false) {
			w.wake <- struct{}{}
		}
	}
}

// waitForWorkers withdraws the offers not yet taken and waits for the other workers.
func (r *Runner) waitForWorkers() {
	for _, w := range r.workers {
		if w.offer.CompareAndSwap(r, nil) {
			r.pending.Add(-1)
		}
	}
	spin(spinFor, func() bool { return r.pending.Load() == 1 })
	if r.pending.Add(-1) != 0 {
		<-r.done
	}
}

func (w *worker) serve() {
	for {
		w.await()
		r := w.offer.Load()
		if r == nil || !w.offer.CompareAndSwap(r, taken) {
			continue
		}
		r.work(int(r.lastShare.Add(1)), &w.scratch)
		w.offer.Store(nil)
		if r.pending.Add(-1) == 0 {
			r.done <- struct{}{}
		}
	}
}

// await returns once there has been an offer.
func (w *worker) await() {
	offered := func() bool { return w.offer.Load() != nil }
	for range spinFor / giveWayEvery {
		if spin(giveWayEvery, offered) {
			return
		}
		runtime.Gosched()
	}
	w.parked.Store(true)
	if !offered() || !w.parked.CompareAndSwap(true, false) {
		<-w.wake
	}
}

// spin polls ready for about d and reports whether it came true. It offers its
// core meanwhile: on a busy machine, the thread that it waits for may need it.
func spin(d time.Duration, ready func() bool) bool {
	var start time.Time
	for nextYield := yieldEvery; ; {
		for range 256 {
			if ready() {
				return true
			}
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
