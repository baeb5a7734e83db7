package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/files/limit"
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/tensor"
)

// The size of a slice decides a result's last bits, so it follows from the model
// and its limits alone, never from the machine or its load.
const (
	maxSlice = 128
	// sliceFloats is the memory that a slice aims to stay within. A model with
	// large weights gets more, so that each pass over them serves more samples.
	sliceFloats = 1 << 19
)

// An Executor runs a Program for any number of goroutines.
type Executor struct {
	*Program
	gate     gate
	work     int64 // the most for each sample
	maxSlice int
	cache    cache
}

// NewExecutor returns an Executor whose calls together use at most so many threads
// (0 means GOMAXPROCS) and bytes of workspace, and do at most so much work a sample.
func NewExecutor(p *Program, threads, bytes int, work int64) *Executor {
	return &Executor{Program: p, gate: newGate(threads, bytes/4), work: work, maxSlice: maxSlice, cache: cache{schedules: map[Sizes]*schedule{}}}
}

// room returns the floats for a slice: at most half the limit, since memory is not exactly proportional to the batch.
func (e *Executor) room() int { return min(max(sliceFloats, e.weights/4), e.gate.maxFloats/2) }

// slice returns the most samples of those sizes to run at once.
func (e *Executor) slice(sizes Sizes) int {
	one, err := e.scheduleFor(e.part(sizes, 1))
	if err != nil {
		return 1
	}
	if one.slice.Load() == 0 {
		n, room := 1, e.room()
		for n < e.maxSlice && one.size <= room/(2*n) {
			n *= 2
		}
		// A limit that one sample is within must not refuse a batch.
		for ; n > 1; n /= 2 {
			if _, err := e.scheduleFor(e.part(sizes, n)); err == nil {
				break
			}
		}
		one.slice.Store(int32(n))
	}
	return int(one.slice.Load())
}

func (e *Executor) scheduleFor(sizes Sizes) (*schedule, error) {
	if s := e.cache.get(sizes); s != nil {
		return s, nil
	}
	s, err := e.schedule(sizes)
	if err != nil {
		return nil, err
	}
	batch := sizes.Batch()
	if s.floats() > float64(e.gate.maxFloats) {
		return nil, limit.Of(limit.Workspace, 4*e.gate.maxFloats).Exceeded("a batch of %d needs a workspace of %.0f bytes", batch, 4*s.floats())
	}
	if work := s.work / float64(batch); work > float64(e.work) {
		return nil, limit.Of(limit.Work, e.work).Exceeded("a sample takes the time of %.0f multiply-adds", work)
	}
	s.crowd = crowdFor(s, e.room())
	e.cache.put(sizes, s)
	return s, nil
}

// A call is a batch, divided into slices.
type call struct {
	batch      int
	full, last *schedule
}

func (c *call) slices() int { return (c.batch-1)/c.full.batch + 1 }

// suitsLanes reports whether so many lanes would finish sooner than so many threads that share every step.
func (c *call) suitsLanes(lanes, threads int) bool {
	whole, s := c.batch/c.full.batch, c.full
	part := float64(c.batch%s.batch) / float64(s.batch)
	rounds := max(float64(ints.CeilDiv(whole, lanes)), float64(whole/lanes)+part)
	return rounds*s.work <= (float64(whole)+part)*kernel.SharedWork(s.work, len(s.steps), threads)
}

// floats returns the workspace that any of the slices fits.
func (c *call) floats() int { return int(max(c.full.floats(), c.last.floats())) }

// outputRows returns the size of an output's first axis.
func (c *call) outputRows(i int) int {
	rows := c.full.outputs[i].Shape[0]
	if c.batch == c.full.batch {
		return rows
	}
	return rows / c.full.batch * c.batch
}

func (c *call) outputShape(i int) []int {
	shape := slices.Clone(c.full.outputs[i].Shape)
	if len(shape) > 0 {
		shape[0] = c.outputRows(i)
	}
	return shape
}

// divide finds the schedules of a call.
func (e *Executor) divide(sizes Sizes) (c call, err error) {
	batch := sizes.Batch()
	c.batch = batch
	size := batch
	if e.separable && batch > 1 {
		size = min(batch, e.slice(sizes))
	}
	if size == batch {
		c.full, err = e.scheduleFor(sizes)
		c.last = c.full
		return c, err
	}
	if c.full, err = e.scheduleFor(e.part(sizes, size)); err != nil {
		if e.check(e.part(sizes, size)) != nil {
			err = cmp.Or(e.check(sizes), err) // which has the caller's own shapes
		}
		return c, err
	}
	for _, y := range c.full.outputs {
		if y.Type().Len()/size > graph.MaxLen/batch {
			return c, fmt.Errorf("a batch of %d gives an output of more than %d elements", batch, graph.MaxLen)
		}
	}
	c.last, err = e.scheduleFor(e.part(sizes, (batch-1)%size+1))
	return c, err
}

// Needs returns the shapes of a call's results, and the floats of workspace that it takes.
func (e *Executor) Needs(sizes Sizes) (shapes [][]int, floats int, err error) {
	c, err := e.divide(sizes)
	if err != nil {
		return nil, 0, err
	}
	shapes = make([][]int, len(e.Outputs))
	for i := range shapes {
		shapes[i] = c.outputShape(i)
	}
	return shapes, c.floats(), nil
}

// Run computes outputs from inputs of those sizes. Once warm, it allocates nothing.
func (e *Executor) Run(ctx context.Context, sizes Sizes, outputs, inputs []*tensor.Tensor) error {
	c, err := e.divide(sizes)
	if err != nil {
		return err
	}
	if len(outputs) != len(e.Outputs) {
		return fmt.Errorf("the model has %d outputs, and was given %d", len(e.Outputs), len(outputs))
	}
	for i, t := range outputs {
		if t == nil {
			return fmt.Errorf("output %d is nil", i)
		}
		_, shape, _ := t.Raw()
		want := c.full.outputs[i].Shape
		if len(shape) != len(want) || len(shape) > 0 && (shape[0] != c.outputRows(i) || !slices.Equal(shape[1:], want[1:])) {
			return fmt.Errorf("output %d has shape %v, and the model gives %v", i, shape, c.outputShape(i))
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if crowd := c.full.crowd; crowd != nil && c.batch == 1 && crowd.expects(&e.gate) {
		return crowd.run(ctx, &e.gate, c, outputs, inputs)
	}
	ws, err := e.gate.enter(ctx, c.floats())
	if err != nil {
		return err
	}
	defer e.gate.leave(ws)
	return ws.serve(ctx, &e.gate, c, outputs, inputs)
}
