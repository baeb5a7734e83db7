package plan

import (
	"fmt"
	"sync/atomic"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/strided"
)

// A schedule is a Program at one set of sizes, with a place in a workspace's
// memory for every value.
type schedule struct {
	batch           int
	size            int     // floats of memory
	scratch         float64 // floats that the kernels take besides, if they are many
	work            float64 // as in kernel.Cost
	inputs, outputs []slot
	steps           []step

	slice atomic.Int32 // of one sample: how many to run at once, or 0 until that is asked
	slots int          // for the cache
	used  uint64       // likewise, under its lock
}

type step struct {
	name    string
	op      graph.Op
	in      []slot
	out     slot
	inPlace bool // as in graph.Step
	long    bool // so it must be possible to cancel it half-way
	alone   bool // it runs on one thread, since each would need much scratch
}

const (
	// longWork takes a core some tens of milliseconds.
	longWork = 1 << 30
	// freeScratch is the floats of a thread's scratch that no limit counts. Ordinary layers need far fewer.
	freeScratch = 1 << 23
	// scratchGrowth allows for the arrays that a parallel.Scratch outgrows.
	scratchGrowth = 3
)

// floats returns the memory that running s takes.
func (s *schedule) floats() float64 { return float64(s.size) + s.scratch }

// A slot is a value's type and place. A constant has its own Data, and no block.
type slot struct {
	graph.Operand
	block *block
}

// A block is a run of memory, which views and in-place results share.
type block struct {
	at, len int
	last    int // the last step that reads it
}

func newSlot(t graph.Type, data []float32, b *block) slot {
	return slot{graph.Operand{Array: strided.Array{Data: data, Shape: t.Shape, Strides: t.Strides()}, Layout: t.Layout}, b}
}

func freshSlot(t graph.Type) slot { return newSlot(t, nil, &block{len: t.Len()}) }

// in returns the value in a workspace's memory.
func (s *slot) in(memory []float32) graph.Operand {
	o := s.Operand
	if b := s.block; b != nil {
		o.Data = memory[b.at : b.at+b.len : b.at+b.len]
	}
	return o
}

// schedule orders p's steps at some sizes, with copies where layouts differ.
func (p *Program) schedule(sizes Sizes) (*schedule, error) {
	if err := p.check(sizes); err != nil {
		return nil, err
	}
	s, b := &schedule{batch: sizes.Batch()}, p.binding(sizes)
	slots, relaid := map[*graph.Value]slot{}, map[*graph.Value]slot{}
	for _, w := range p.Weights() {
		slots[w] = newSlot(graph.Type{Shape: w.Shape.Ints()}, data(w), nil)
	}
	for _, v := range p.Inputs {
		slots[v] = freshSlot(graph.NewType(b.Shape(v.Shape).Ints(), v.Layout))
		s.inputs = append(s.inputs, slots[v])
	}
	for _, v := range p.Nodes {
		in, types, shapes := make([]slot, len(v.In)), make([]graph.Type, len(v.In)), make([]graph.Shape, len(v.In))
		for i, x := range v.In {
			in[i] = slots[x]
			types[i], shapes[i] = in[i].Type(), graph.ShapeOf(in[i].Shape...)
		}
		op := graph.Settle(b.Op(v.Op), shapes)
		if sizes.unsqueezed && squeezesBatch(v) {
			op = graph.Identity{}
		}
		bound, err := graph.Bind(op, types)
		if err != nil {
			return nil, fmt.Errorf("node %.200q: %w", v.Name, err)
		}
		for i, x := range v.In {
			if to := bound.In[i]; to != in[i].Layout {
				if _, ok := relaid[x]; !ok {
					relaid[x] = s.add(x.Name, graph.Relayout{To: to}, graph.Step{Out: graph.NewType(in[i].Shape, to)}, in[i])
				}
				in[i] = relaid[x]
			}
		}
		if bound.View {
			slots[v] = newSlot(bound.Out, in[0].Data, in[0].block)
		} else {
			slots[v] = s.add(v.Name, op, bound, in...)
		}
	}
	for _, v := range p.Outputs {
		s.outputs, s.work = append(s.outputs, slots[v]), s.work+kernel.MoveWork*float64(slots[v].Type().Len())
	}
	s.slots += len(s.inputs) + len(s.outputs)
	return s, s.place()
}

func (s *schedule) add(name string, op graph.Op, bound graph.Step, in ...slot) slot {
	types := make([]graph.Type, len(in))
	for i, x := range in {
		types[i] = x.Type()
	}
	cost, out := graph.Cost(op, types, bound.Out), freshSlot(bound.Out)
	s.steps = append(s.steps, step{name, op, in, out, bound.InPlace, cost.Work > longWork, cost.Private > freeScratch})
	s.work, s.slots = s.work+cost.Work, s.slots+len(in)+1
	if scratch := cost.Shared + cost.Private; scratch > freeScratch {
		s.scratch = max(s.scratch, scratchGrowth*scratch)
	}
	return out
}
