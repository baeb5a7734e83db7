package plan

import (
	"fmt"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/kernel"
	"github.com/quern/quern/internal/strided"
)

// A schedule is a Program at one batch size, with a place in a workspace's
// memory for every value.
type schedule struct {
	batch           int
	size            int     // floats of memory
	scratch         float64 // floats that the kernels take besides, if they are many
	work            float64 // as in kernel.Cost
	inputs, outputs []slot
	steps           []step
}

type step struct {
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

// schedule orders p's steps at a batch size, with copies where layouts differ.
func (p *Program) schedule(batch int) (*schedule, error) {
	s := &schedule{batch: batch}
	slots, relaid := map[*value]slot{}, map[*value]slot{}
	slotOf := func(v *value) slot {
		if v.data != nil {
			return newSlot(v.Type, v.data, nil)
		}
		return slots[v]
	}
	for i, v := range p.inputs {
		shape := p.ports[i].At(batch)
		if err := graph.CheckShape(shape); err != nil {
			return nil, err
		}
		slots[v] = freshSlot(graph.NewType(shape, v.Layout))
		s.inputs = append(s.inputs, slots[v])
	}
	for _, v := range p.nodes {
		in, types := make([]slot, len(v.in)), make([]graph.Type, len(v.in))
		for i, x := range v.in {
			in[i] = slotOf(x)
			types[i] = in[i].Type()
		}
		bound, err := graph.Bind(v.op, types)
		if err != nil {
			return nil, fmt.Errorf("node %.200q: %w", v.name, err)
		}
		for i, x := range v.in {
			if to := bound.In[i]; to != in[i].Layout {
				if _, ok := relaid[x]; !ok {
					relaid[x] = s.add(graph.Relayout{To: to}, graph.Step{Out: graph.NewType(in[i].Shape, to)}, in[i])
				}
				in[i] = relaid[x]
			}
		}
		if bound.View {
			slots[v] = newSlot(bound.Out, in[0].Data, in[0].block)
		} else {
			slots[v] = s.add(v.op, bound, in...)
		}
	}
	for _, v := range p.outputs {
		y := slotOf(v)
		s.outputs, s.work = append(s.outputs, y), s.work+kernel.MoveWork*float64(y.Type().Len())
	}
	return s, s.place()
}

func (s *schedule) add(op graph.Op, bound graph.Step, in ...slot) slot {
	types := make([]graph.Type, len(in))
	for i, x := range in {
		types[i] = x.Type()
	}
	cost, out := graph.Cost(op, types, bound.Out), freshSlot(bound.Out)
	s.steps = append(s.steps, step{op, in, out, bound.InPlace, cost.Work > longWork, cost.Private > freeScratch})
	s.work += cost.Work
	if scratch := cost.Shared + cost.Private; scratch > freeScratch {
		s.scratch = max(s.scratch, scratchGrowth*scratch)
	}
	return out
}
