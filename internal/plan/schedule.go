package plan

import (
	"fmt"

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
	op      graph.Op
	in      []slot
	out     slot
	inPlace bool // as in graph.Step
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
		if err == nil {
			err = checkPadding(v.op, types[0].Shape)
		}
		if err != nil {
			return nil, fmt.Errorf("node %q: %w", v.name, err)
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
		s.outputs = append(s.outputs, slotOf(v))
	}
	return s, s.place()
}

func (s *schedule) add(op graph.Op, bound graph.Step, in ...slot) slot {
	out := freshSlot(bound.Out)
	s.steps = append(s.steps, step{op, in, out, bound.InPlace})
	return out
}

// checkPadding refuses a window whose padding dwarfs its image. The kernels copy
// what they pad into scratch memory, which no workspace limit would bound.
func checkPadding(op graph.Op, x []int) error {
	var pad [4]int
	switch op := op.(type) {
	case *filter:
		pad = [4]int{op.shape.PadTop, op.shape.PadLeft, op.shape.PadBottom, op.shape.PadRight}
	case graph.Conv:
		pad = op.Pad
	case graph.Pool:
		pad = op.Pad
		for i, k := range op.Kernel { // in ceil mode, a window may be larger than the image
			pad[i+2] = max(pad[i+2], (k-1)*op.Dilation[i]+1-pad[i]-x[i+2])
		}
	}
	if pad == [4]int{} {
		return nil
	}
	padded := float64(x[0]*x[1]) * float64(x[2]+pad[0]+pad[2]) * float64(x[3]+pad[1]+pad[3])
	if padded > max(1<<24, 16*float64(strided.Len(x))) {
		return fmt.Errorf("padding %v is too large for input %v", pad, x)
	}
	return nil
}
