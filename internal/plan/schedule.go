package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/strided"
)

// A schedule is a Program at one batch size, with a place in a workspace's
// memory for every value.
type schedule struct {
	batch           int
	size            int // floats of memory
	inputs, outputs []slot
	steps           []step
}

type step struct {
	op  graph.Op
	in  []slot
	out slot
}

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
			return nil, fmt.Errorf("node %q: %w", v.name, err)
		}
		for i, x := range v.in {
			if to := bound.In[i]; to != in[i].Layout {
				if _, ok := relaid[x]; !ok {
					relaid[x] = s.add(graph.Relayout{To: to}, graph.NewType(in[i].Shape, to), in[i])
				}
				in[i] = relaid[x]
			}
		}
		if bound.View {
			slots[v] = newSlot(bound.Out, in[0].Data, in[0].block)
		} else {
			slots[v] = s.add(v.op, bound.Out, in...)
		}
	}
	for _, v := range p.outputs {
		s.outputs = append(s.outputs, slotOf(v))
	}
	return s, s.place()
}

func (s *schedule) add(op graph.Op, t graph.Type, in ...slot) slot {
	out := freshSlot(t)
	s.steps = append(s.steps, step{op, in, out})
	return out
}

// place gives each block the lowest free address for as long as it is read. So
// a chain of layers passes its values back and forth within a little memory,
// which stays in cache.
func (s *schedule) place() error {
	read := func(slots []slot, step int) {
		for _, x := range slots {
			if x.block != nil {
				x.block.last = step
			}
		}
	}
	for i, st := range s.steps {
		read(st.in, i)
	}
	read(s.outputs, len(s.steps))

	var live []*block // by address
	insert := func(b *block) {
		i := 0
		for ; i < len(live) && live[i].at < b.at+b.len; i++ {
			b.at = (live[i].at + live[i].len + line - 1) &^ (line - 1)
		}
		live = slices.Insert(live, i, b)
	}
	fits := func(b *block) bool {
		if b.len > graph.MaxLen-line-s.size {
			return false
		}
		insert(b)
		s.size = max(s.size, b.at+b.len)
		return true
	}
	for _, x := range s.inputs {
		if !fits(x.block) {
			return errTooLarge
		}
	}
	for i, st := range s.steps {
		if old := st.overwrites(i); old != nil {
			st.out.block.at = old.at
			live[slices.Index(live, old)] = st.out.block
		} else if !fits(st.out.block) {
			return errTooLarge
		}
		live = slices.DeleteFunc(live, func(b *block) bool { return b.last <= i })
	}
	return nil
}

// line is the floats in a cache line.
const line = 16

var errTooLarge = errors.New("the model's values do not fit in any workspace")

// overwrites returns the block of an input that step number i may use for its result.
func (st *step) overwrites(i int) *block {
	var candidates []slot
	switch op := st.op.(type) {
	case *filter:
		if len(st.in) == 2 && st.in[1].block != st.in[0].block {
			candidates = st.in[1:]
		}
	case graph.Normalize:
		candidates = st.in[:1]
	default:
		types := make([]graph.Type, len(st.in))
		for k := range types {
			types[k] = st.in[k].Type()
		}
		if bound, _ := graph.Bind(op, types); bound.InPlace {
			candidates = st.in
		}
	}
	likeResult := func(x slot) bool { return x.Layout == st.out.Layout && slices.Equal(x.Shape, st.out.Shape) }
	for _, c := range candidates {
		// Another view of the block would be read in another order.
		if c.block != nil && c.block.last == i && !slices.ContainsFunc(st.in, func(x slot) bool { return x.block == c.block && !likeResult(x) }) {
			return c.block
		}
	}
	return nil
}
