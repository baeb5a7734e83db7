package plan

import (
	"fmt"
	"sync/atomic"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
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
	crowd           *crowd // or nil

	slice atomic.Int32 // of one sample: how many to run at once, or 0 until that is asked
	slots int          // for the cache
	used  uint64       // likewise, under its lock
}

type step struct {
	name      string
	op        graph.Op
	in        []slot
	inputs    []int // those of the call that it reads
	out       slot
	inPlace   bool // as in graph.Step
	long      bool // so it must be possible to cancel it half-way
	onlyLoops bool // so a parallel.Script can stand for it
	alone     bool // it runs on one thread, since each would need much scratch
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
	block    *block
	from, to int // in the block
}

// A block is a run of memory, which views and in-place results share.
type block struct {
	at, len int
	last    int // the last step that reads it
	input   int // if not 0, it is that input, from 1, which may stay in the caller's memory
}

func newSlot(t graph.Type, data []float32, b *block) slot {
	return slot{graph.Operand{Array: strided.Array{Data: data, Shape: t.Shape, Strides: t.Strides()}, Layout: t.Layout}, b, 0, t.Len()}
}

func freshSlot(t graph.Type) slot { return newSlot(t, nil, &block{len: t.Len()}) }

// part returns the slot of another type that starts at an offset in s, and reaches over so many floats.
func (s slot) part(t graph.Type, strides []int, at, floats int) slot {
	if s.block == nil {
		s.Data = s.Data[at:][:floats]
	}
	s.Shape, s.Strides, s.Layout, s.from, s.to = t.Shape, strides, t.Layout, s.from+at, s.from+at+floats
	return s
}

// whole reports whether s, which is dense, is all of its block.
func (s slot) whole() bool { return s.to-s.from == s.block.len }

// A sight is a value while it is being scheduled: a view of a slot. It is copied only for
// a reader that needs it in another order.
type sight struct {
	graph.Type // with the layout that is nearest to the view
	name       string
	of         *source
	view
}

// A source is a slot that is seen in various ways.
type source struct {
	slot
	copies map[string]slot // by the view, in print
}

func sightOf(name string, s slot) *sight {
	return &sight{s.Type(), name, &source{s, map[string]slot{}}, viewOf(s.Type())}
}

// dense returns x in a layout.
func (s *schedule) dense(x *sight, layout graph.Layout) slot {
	t := graph.NewType(x.Shape, layout)
	w, ok := x.in(t)
	if !ok {
		return s.dense(sightOf(x.name, s.dense(x, graph.RowMajor)), layout)
	} else if w.contiguous() {
		return x.of.part(t, t.Strides(), w.at, t.Len())
	}
	key := fmt.Sprint(w)
	if _, ok := x.of.copies[key]; !ok {
		x.of.copies[key] = s.add(x.name, newRelayout(w), graph.Step{Out: t}, x.of.slot)
	}
	return x.of.copies[key].part(t, t.Strides(), 0, t.Len())
}

// strided returns x where it lies, unless that takes more than one stride for an axis.
func (s *schedule) strided(x *sight, layout graph.Layout) slot {
	if strides, ok := x.strides(x.Shape); ok {
		return x.of.part(x.Type, strides, x.at, x.reach())
	}
	return s.dense(x, layout)
}

// schedule orders p's steps at some sizes. An operation that only moves elements takes no step.
func (p *Program) schedule(sizes Sizes) (*schedule, error) {
	if err := p.check(sizes); err != nil {
		return nil, err
	}
	s, b := &schedule{batch: sizes.Batch()}, p.binding(sizes)
	sights := map[*graph.Value]*sight{}
	for _, w := range p.Weights() {
		sights[w] = sightOf(w.Name, newSlot(graph.Type{Shape: w.Shape.Ints()}, data(w), nil))
	}
	for _, v := range p.Inputs {
		s.inputs = append(s.inputs, freshSlot(graph.NewType(b.Shape(v.Shape).Ints(), v.Layout)))
		s.inputs[len(s.inputs)-1].block.input = len(s.inputs)
		sights[v] = sightOf(v.Name, s.inputs[len(s.inputs)-1])
	}
	for _, v := range p.Nodes {
		in, types, shapes := make([]*sight, len(v.In)), make([]graph.Type, len(v.In)), make([]graph.Shape, len(v.In))
		for i, x := range v.In {
			in[i] = sights[x]
			types[i], shapes[i] = in[i].Type, graph.ShapeOf(in[i].Shape...)
		}
		op := graph.Settle(b.Op(v.Op), shapes)
		if sizes.unsqueezed && squeezesBatch(v) {
			op = graph.Identity{}
		}
		bound, err := graph.Bind(op, types)
		if err != nil {
			return nil, fmt.Errorf("node %.200q: %w", v.Name, err)
		}
		sights[v] = s.apply(v.Name, op, bound, in)
	}
	for _, v := range p.Outputs {
		y := sights[v]
		s.outputs = append(s.outputs, s.dense(y, y.Layout))
		s.work += kernel.MoveWork * float64(y.Len())
	}
	s.slots += len(s.inputs) + len(s.outputs)
	s.joinChains()
	for i := range s.steps {
		s.account(&s.steps[i])
	}
	return s, s.place()
}

// apply returns the result of op, and adds the steps that it takes.
func (s *schedule) apply(name string, op graph.Op, bound graph.Step, in []*sight) *sight {
	if x := in[0]; isView(op) {
		w, ok := x.after(op, x.Shape, bound.Out.Shape)
		if !ok {
			x = sightOf(x.name, s.dense(x, graph.RowMajor))
			w, _ = x.after(op, x.Shape, bound.Out.Shape)
		}
		return &sight{Type: w.nearest(bound.Out), name: name, of: x.of, view: w}
	}
	slots := make([]slot, len(in))
	for i, x := range in {
		if bound.Strided {
			slots[i] = s.strided(x, bound.In[i])
		} else {
			slots[i] = s.dense(x, bound.In[i])
		}
	}
	if bound.View {
		return sightOf(name, slots[0].part(bound.Out, bound.Out.Strides(), 0, bound.Out.Len()))
	}
	return sightOf(name, s.add(name, op, bound, slots...))
}

func (s *schedule) add(name string, op graph.Op, bound graph.Step, in ...slot) slot {
	s.steps = append(s.steps, step{name: name, op: op, in: in, out: freshSlot(bound.Out), inPlace: bound.InPlace})
	return s.steps[len(s.steps)-1].out
}

// account adds what a step takes to what s does.
func (s *schedule) account(st *step) {
	types := make([]graph.Type, len(st.in))
	for i, x := range st.in {
		types[i] = x.Type()
		if x.block != nil && x.block.input > 0 {
			st.inputs = append(st.inputs, x.block.input-1)
		}
	}
	cost := graph.Cost(st.op, types, st.out.Type())
	st.long, st.alone = cost.Work > longWork, cost.Private > freeScratch
	st.onlyLoops = onlyLoops(st.op)
	s.work, s.slots = s.work+cost.Work, s.slots+len(st.in)+1
	if scratch := cost.Shared + cost.Private; scratch > freeScratch {
		s.scratch = max(s.scratch, scratchGrowth*scratch)
	}
}

// onlyLoops reports whether op does all its work in parallel loops, and cannot fail.
func onlyLoops(op graph.Op) bool {
	switch op := op.(type) {
	case *filter:
		return op.packed.OnlyLoops()
	case graph.Pool:
		return op.Max
	case pair, graph.Reduce, bytePool:
		return true
	}
	return false
}

// run overwrites out, unless the step cannot take the numbers in its inputs.
func (st *step) run(r *parallel.Runner, in []graph.Operand, out graph.Operand) error {
	if c, ok := st.op.(*chain); ok {
		return c.run(r, in, out)
	}
	if op, ok := st.op.(narrow); ok && op.planes { // which checks on all threads, in the same pass
		if !kernel.QuantizePlanes(r, op.Levels, out.Shape[0], op.channels, in[0].Data, out.Data) {
			return errNaN
		}
		return nil
	}
	err := graph.Check(st.op, in)
	if err == nil {
		st.op.Forward(r, in, out)
	}
	return err
}
