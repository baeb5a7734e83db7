package mpi

import (
	"cmp"
	"errors"
	"fmt"
	"time"
	"unsafe"
)

const (
	bucketBytes = 4 << 20

	// A rank that waits for the others polls, and after this long sleeps between polls.
	spinTime = 50 * time.Millisecond
	napTime  = 200 * time.Microsecond

	// The first rank to exit makes the launcher kill the rest. One that closes early has
	// this long to report why.
	graceTime = time.Second
)

// A session is an initialised library, on its own thread.
type session struct {
	*library
	rank, size int32

	// All data passes through the bucket. Libraries remember which pages they have
	// registered with a network card, and cannot see Go return others to the system.
	bucket  []float32
	meeting [7]int64
}

func start() (*session, error) {
	defer keepSignals()()
	lib, err := load()
	if err != nil {
		return nil, err
	}
	s := &session{library: lib, bucket: make([]float32, bucketBytes/4)}
	if code := s.InitThread(0, 0, s.threadFunneled, new(int32)); code != 0 {
		return nil, fmt.Errorf("the library failed to start, with code %d", code)
	}
	return s, s.check(cmp.Or(s.SetErrhandler(s.commWorld, s.errorsReturn), s.Rank(s.commWorld, &s.rank), s.Size(s.commWorld, &s.size)))
}

// finish ends the session. If the ranks are out of step it cannot, as Finalize waits for all.
func (s *session) finish() error {
	if err := s.meet(closing, 0, 0); err != nil {
		return err
	}
	if err := s.check(s.Finalize()); err != nil {
		return err
	}
	return s.unload()
}

func (s *session) allReduce(parts [][]float32) error {
	total := 0
	for _, part := range parts {
		total += len(part)
	}
	if err := s.meet(reducing, total, 0); err != nil {
		return err
	}
	in, out := cursor{parts: parts}, cursor{parts: parts}
	for ; total > 0; total -= len(s.bucket) {
		bucket := s.bucket[:min(total, len(s.bucket))]
		for rest := bucket; len(rest) > 0; {
			rest = rest[copy(rest, in.next(len(rest))):]
		}
		if err := s.check(s.Allreduce(s.inPlace, unsafe.Pointer(&bucket[0]), int32(len(bucket)), s.typeFloat, s.opSum, s.commWorld)); err != nil {
			return err
		}
		for rest := bucket; len(rest) > 0; {
			rest = rest[copy(out.next(len(rest)), rest):]
		}
	}
	return nil
}

// A cursor walks along several slices as if they were one.
type cursor struct {
	parts [][]float32
	at    int // in parts[0]
}

// next returns up to n more values.
func (c *cursor) next(n int) []float32 {
	for c.at == len(c.parts[0]) {
		c.parts, c.at = c.parts[1:], 0
	}
	run := c.parts[0][c.at:min(c.at+n, len(c.parts[0]))]
	c.at += len(run)
	return run
}

func (s *session) broadcast(b []byte, root int) error {
	if err := s.meet(broadcasting, len(b), root); err != nil {
		return err
	}
	bucket := unsafe.Slice((*byte)(unsafe.Pointer(&s.bucket[0])), bucketBytes)
	for len(b) > 0 {
		n := copy(bucket, b)
		if err := s.check(s.Bcast(unsafe.Pointer(&bucket[0]), int32(n), s.typeByte, int32(root), s.commWorld)); err != nil {
			return err
		}
		b = b[copy(b, bucket):]
	}
	return nil
}

type call int64

const (
	reducing call = iota
	broadcasting
	closing
)

// meet waits for all ranks, and checks that they are about to make the same call. MPI
// itself would hang, or mix up the data.
func (s *session) meet(c call, length, root int) error {
	// The largest of x and of -x are opposites only if all ranks have the same x.
	m := &s.meeting
	*m = [...]int64{int64(c), -int64(c), int64(length), -int64(length), int64(root), -int64(root), -1}
	if c == closing {
		m[6] = int64(s.rank)
	}
	var request handle
	if err := s.check(s.Iallreduce(s.inPlace, unsafe.Pointer(m), int32(len(m)), s.typeInt64, s.opMax, s.commWorld, &request)); err != nil {
		return err
	}
	switch err := s.wait(&request); {
	case err != nil:
		return err
	case m[0] == -m[1] && m[2] == -m[3] && m[4] == -m[5]:
		return nil
	case c == closing:
		return fmt.Errorf("rank %d has closed while others still need it", s.rank)
	case m[6] >= 0:
		time.Sleep(graceTime)
		return fmt.Errorf("rank %d has left the job", m[6])
	}
	return errors.New("the ranks are out of step: they made different calls, or gave different lengths")
}

// wait is MPI_Wait, except that it leaves the core to any rank that is still at work.
func (s *session) wait(request *handle) error {
	var done int32
	for start := time.Now(); ; {
		if err := s.check(s.Test(request, &done, s.statusIgnore)); err != nil || done != 0 {
			return err
		}
		if time.Since(start) < spinTime {
			yield()
		} else {
			time.Sleep(napTime)
		}
	}
}
