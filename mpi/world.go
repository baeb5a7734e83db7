package mpi

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A World is all the ranks of a job. Each must make the same calls in the same order;
// if they do not, or if one closes while others still need it, all get an error. After
// that a World is of no more use, and the program should exit.
type World struct {
	rank, size int

	mu    sync.Mutex
	err   error // once set, the result of every call
	calls chan func(*session) error
	done  chan error
}

var (
	errClosed = errors.New("mpi: the World is closed")
	opened    atomic.Bool
)

// A launcher may not notice a rank that ends before it joins, and MPI would wait for ever.
const joinTimeout = 2 * time.Minute

// Open joins the job that this process was launched in, or without a launcher returns a
// World of one. Call it first, as it waits for all the ranks: until ctx ends, or if that
// has no deadline for two minutes.
func Open(ctx context.Context) (*World, error) {
	job := findLauncher()
	if !job.found {
		return &World{size: 1}, nil
	}
	if opened.Swap(true) {
		return nil, errors.New("mpi: a process can join its job only once")
	}
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, joinTimeout)
		defer cancel()
	}
	w := &World{calls: make(chan func(*session) error), done: make(chan error, 1)}
	go w.serve()
	select {
	case err := <-w.done:
		if err != nil {
			return nil, fmt.Errorf("mpi: %w", err)
		}
	case <-ctx.Done():
		return nil, fmt.Errorf("mpi: not all the ranks have joined; one may have ended early: %w", ctx.Err())
	}
	if w.size == 1 && job.several != "" {
		_ = w.Close()
		return nil, fmt.Errorf("mpi: %s says that there are other ranks, but the MPI library finds none: "+
			"start the program with that library's own mpiexec, or with srun --mpi=pmi2", job.several)
	}
	return w, nil
}

// serve makes every call to the library, which expects them all from one thread.
func (w *World) serve() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread() // or the thread would end, which not every library survives
	s, err := start()
	if err != nil {
		w.done <- err
		return
	}
	w.rank, w.size = int(s.rank), int(s.size)
	w.done <- nil
	for call := range w.calls {
		w.done <- call(s)
	}
}

// do hands call to the library's thread, if there is one, and waits for it.
func (w *World) do(call func(*session) error) error {
	if w.err != nil || w.calls == nil {
		return w.err
	}
	w.calls <- call
	if err := <-w.done; err != nil {
		w.err = fmt.Errorf("mpi: %w", err)
	}
	return w.err
}

// Rank returns this process's number, from 0.
func (w *World) Rank() int { return w.rank }

// Size returns the number of processes.
func (w *World) Size() int { return w.size }

// AllReduce replaces each value by its sum over the ranks. The parts travel together, in
// buckets of 4 MiB, so many small ones cost no more than a large one.
func (w *World) AllReduce(parts ...[]float32) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.do(func(s *session) error { return s.allReduce(parts) })
}

// Broadcast fills b with what it holds on rank root. It must have the same length on all.
func (w *World) Broadcast(b []byte, root int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if root < 0 || root >= w.size {
		return fmt.Errorf("mpi: cannot broadcast from rank %d of %d", root, w.size)
	}
	return w.do(func(s *session) error { return s.broadcast(b, root) })
}

// Close leaves the job, once every rank has called it, and each may then go on alone. A rank
// that exits without it makes the launcher end the others. It is safe to defer, also through a panic.
func (w *World) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if errors.Is(w.err, errClosed) {
		return nil
	}
	err := w.do((*session).finish)
	if w.err = errClosed; w.calls != nil {
		close(w.calls)
	}
	return err
}
