// Package grouptest runs goroutines as the ranks of a train.Group.
package grouptest

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"testing"
)

// A Rank is one goroutine's view of its group.
type Rank struct {
	t     *testing.T
	rank  int
	links [][]chan message // by sender and receiver
}

type message struct {
	call   string // empty once the sender has returned
	values []float32
	bytes  []byte
}

// Run calls do for each of size ranks at once, and waits for them. The test fails if their
// collective calls do not match, where real ranks might hang.
func Run(t *testing.T, size int, do func(*Rank)) {
	links := make([][]chan message, size)
	for from := range links {
		for range size {
			links[from] = append(links[from], make(chan message, 2))
		}
	}
	var wg sync.WaitGroup
	for rank := range size {
		wg.Go(func() {
			do(&Rank{t, rank, links})
			for _, link := range links[rank] {
				close(link)
			}
		})
	}
	wg.Wait()
}

// Rank returns this goroutine's number, from 0.
func (r *Rank) Rank() int { return r.rank }

// Size returns the number of goroutines.
func (r *Rank) Size() int { return len(r.links) }

// AllReduce sums in the order of the ranks.
func (r *Rank) AllReduce(parts ...[]float32) error {
	own := slices.Concat(parts...)
	all, err := r.swap(message{call: fmt.Sprintf("AllReduce of %d", len(own)), values: own})
	if err != nil {
		return err
	}
	at := 0
	for _, part := range parts {
		clear(part)
		for _, m := range all {
			for i := range part {
				part[i] += m.values[at+i]
			}
		}
		at += len(part)
	}
	return nil
}

// Broadcast fills b from rank root.
func (r *Rank) Broadcast(b []byte, root int) error {
	all, err := r.swap(message{call: fmt.Sprintf("Broadcast of %d from %d", len(b), root), bytes: bytes.Clone(b)})
	if err == nil {
		copy(b, all[root].bytes)
	}
	return err
}

// swap sends own to every rank, and returns what each has sent.
func (r *Rank) swap(own message) (all []message, err error) {
	for _, link := range r.links[r.rank] {
		link <- own
	}
	for from, links := range r.links {
		m := <-links[r.rank]
		if all = append(all, m); m.call != own.call {
			err = fmt.Errorf("rank %d called %q, but rank %d %q", r.rank, own.call, from, m.call)
			r.t.Error(err)
		}
	}
	return all, err
}
