package plan

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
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
	gate  gate
	work  int64 // the most for each sample
	slice int   // the most samples to run at once, or 0 for all
	// schedules has room for every size of slice. Larger batches share places.
	schedules [maxSlice]atomic.Pointer[schedule]
}

// NewExecutor returns an Executor whose calls together use at most so many threads
// (0 means GOMAXPROCS) and bytes of workspace, and do at most so much work a sample.
func NewExecutor(p *Program, threads, bytes int, work int64) *Executor {
	e := &Executor{Program: p, gate: newGate(threads, bytes/4), work: work}
	if p.separable {
		e.slice = 1
		if one, err := e.scheduleFor(1); err == nil {
			// Half the limit, since memory is not exactly proportional to the batch.
			room := min(max(sliceFloats, p.weights/4), e.gate.maxFloats/2)
			for e.slice < maxSlice && one.size <= room/(2*e.slice) {
				e.slice *= 2
			}
			// A limit that one sample is within must not refuse a batch.
			for ; e.slice > 1; e.slice /= 2 {
				if _, err := e.scheduleFor(e.slice); err == nil {
					break
				}
			}
		}
	}
	return e
}

// Separable reports whether the samples of a batch are known not to affect each other.
func (p *Program) Separable() bool { return p.separable }

func (e *Executor) scheduleFor(batch int) (*schedule, error) {
	place := &e.schedules[batch%maxSlice]
	if s := place.Load(); s != nil && s.batch == batch {
		return s, nil
	}
	s, err := e.schedule(batch)
	if err != nil {
		return nil, fmt.Errorf("a batch of %d: %w", batch, err)
	}
	if s.floats() > float64(e.gate.maxFloats) {
		return nil, frozen.Exceeds("Workspace", 4*e.gate.maxFloats, "a batch of %d needs a workspace of %.0f bytes", batch, 4*s.floats())
	}
	if work := s.work / float64(batch); work > float64(e.work) {
		return nil, frozen.Exceeds("Work", e.work, "a sample takes the time of %.0f multiply-adds", work)
	}
	place.Store(s)
	return s, nil
}

// A call is a batch, divided into slices.
type call struct {
	batch      int
	full, last *schedule
}

func (c *call) slices() int { return (c.batch-1)/c.full.batch + 1 }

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

// divide finds the schedules of a batch.
func (e *Executor) divide(batch int) (c call, err error) {
	c.batch = batch
	size := batch
	if e.slice > 0 {
		size = min(size, e.slice)
	}
	if c.full, err = e.scheduleFor(size); err != nil {
		return c, err
	}
	for i := 0; size < batch && i < len(e.outputs); i++ {
		if c.full.outputs[i].Type().Len()/size > graph.MaxLen/batch {
			return c, fmt.Errorf("a batch of %d gives an output of more than %d elements", batch, graph.MaxLen)
		}
	}
	c.last, err = e.scheduleFor((batch-1)%size + 1)
	return c, err
}

// BatchOf checks the inputs, and returns the size of their batch.
func (e *Executor) BatchOf(inputs []*tensor.Tensor) (int, error) {
	if len(inputs) != len(e.ports) {
		return 0, fmt.Errorf("the model has %d inputs, and was given %d", len(e.ports), len(inputs))
	}
	batch := 0
	for i, port := range e.ports {
		if inputs[i] == nil {
			return 0, fmt.Errorf("input %q is nil", port.Name)
		}
		_, shape, _ := inputs[i].Raw()
		ok := len(shape) == len(port.Shape)
		for k := 0; ok && k < len(shape); k++ {
			want := port.Shape[k]
			if want == frozen.Batch {
				if batch == 0 {
					batch = shape[k]
				}
				want = max(batch, 1)
			}
			ok = shape[k] == want
		}
		if !ok {
			return 0, fmt.Errorf("input %q has shape %v, and the model takes %s", port.Name, shape, describe(port.Shape, i > 0, batch))
		}
	}
	return max(batch, 1), nil
}

// describe formats an input's shape. After the first input, the batch is settled.
func describe(shape []int, settled bool, batch int) string {
	sizes := make([]any, len(shape))
	for i, d := range shape {
		switch {
		case d != frozen.Batch:
			sizes[i] = d
		case settled && batch > 0:
			sizes[i] = batch
		default:
			sizes[i] = "batch"
		}
	}
	return fmt.Sprint(sizes)
}

// Needs returns the shapes of a batch's results, and the floats of workspace that it takes.
func (e *Executor) Needs(batch int) (shapes [][]int, floats int, err error) {
	c, err := e.divide(batch)
	if err != nil {
		return nil, 0, err
	}
	shapes = make([][]int, len(e.outputs))
	for i := range shapes {
		shapes[i] = c.outputShape(i)
	}
	return shapes, c.floats(), nil
}

// Run computes outputs from inputs. Once warm, it allocates nothing.
func (e *Executor) Run(ctx context.Context, outputs, inputs []*tensor.Tensor) error {
	batch, err := e.BatchOf(inputs)
	if err != nil {
		return err
	}
	c, err := e.divide(batch)
	if err != nil {
		return err
	}
	if len(outputs) != len(e.outputs) {
		return fmt.Errorf("the model has %d outputs, and was given %d", len(e.outputs), len(outputs))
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
	ws, err := e.gate.enter(ctx, c.floats())
	if err != nil {
		return err
	}
	defer e.gate.leave(ws)
	return ws.serve(ctx, &e.gate, c, outputs, inputs)
}
