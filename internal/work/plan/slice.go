package plan

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/tensor"
)

// partOf returns the memory of t from where slice i starts.
func partOf(t *tensor.Tensor, i int, full *slot) (data []float32, strides []int) {
	data, _, strides = t.Raw()
	if i > 0 {
		data = data[i*full.Shape[0]*strides[0]:]
	}
	return data, strides
}

// A place is where the values of one slice lie.
type place struct {
	memory []float32
	inputs [][]float32 // those that are read in the caller's tensors, and nil for the others
}

// value returns the one in a slot.
func (p *place) value(s *slot) graph.Operand {
	o := s.Operand
	switch b := s.block; {
	case b == nil:
	case b.input > 0 && p.inputs[b.input-1] != nil:
		o.Data = p.inputs[b.input-1][s.from:s.to:s.to]
	default:
		o.Data = p.memory[b.at+s.from : b.at+s.to : b.at+s.to]
	}
	return o
}

// load makes p the place of slice i, in some memory. It copies the inputs that cannot be read where they lie.
func (ws *workspace) load(j *job, s *schedule, i int, p *place, memory []float32, threads int) {
	r := &ws.runner
	r.Limit, r.Stop = j.gate.share(threads), nil
	p.memory, p.inputs = memory, p.inputs[:0]
	for k, t := range j.inputs {
		p.inputs = append(p.inputs, nil)
		x := p.value(&s.inputs[k])
		if data, strides := partOf(t, i, &j.full.inputs[k]); alike(x.Shape, x.Strides, strides) {
			p.inputs[k] = data
		} else {
			strided.Move(r, x.Shape, x.Data, x.Strides, data, strides)
		}
	}
}

// forget lets go of the memory.
func (p *place) forget() {
	p.memory = nil
	clear(p.inputs)
}

// compute runs some steps, and reports whether it got through them.
func (ws *workspace) compute(j *job, steps []step, p *place, threads int) bool {
	r := &ws.runner
	for k := range steps {
		if j.err() != nil {
			return false
		}
		st := &steps[k]
		if r.Limit = j.gate.share(threads); st.alone {
			r.Limit = 1
		}
		if st.long {
			r.Stop = j
		}
		if err := ws.step(k, st, p); err != nil {
			j.failure.CompareAndSwap(nil, new(fmt.Errorf("node %.200q: %w", st.name, err)))
			r.Stop = nil
			return false
		}
		// What a stopped step leaves may be another call's values.
		if r.Stop = nil; st.long && j.Stopped() {
			return false
		}
	}
	return true
}

// A script is the loops of a step in its workspace's memory, and is freed with that.
type script struct {
	parallel.Script
	step *step
}

// step runs the kth step of a run.
func (ws *workspace) step(k int, st *step, p *place) (err error) {
	run := func() {
		ws.operands = ws.operands[:0]
		for n := range st.in {
			ws.operands = append(ws.operands, p.value(&st.in[n]))
		}
		defer clear(ws.operands) // which may be the caller's memory
		err = st.run(&ws.runner, ws.operands, p.value(&st.out))
	}
	// A script would not be used again by a member of a group, nor on the caller's memory.
	if !st.onlyLoops || p != &ws.place || slices.ContainsFunc(st.inputs, func(i int) bool { return p.inputs[i] != nil }) {
		run()
		return err
	}
	for len(ws.scripts) <= k {
		ws.scripts = append(ws.scripts, script{})
	}
	s := &ws.scripts[k]
	if s.step != st {
		s.step = st
		s.Forget()
	}
	s.Run(&ws.runner, run)
	return err
}

// store copies the outputs of slice i to the caller's tensors.
func (ws *workspace) store(j *job, s *schedule, i int, p *place) {
	r := &ws.runner
	for k, t := range j.outputs {
		y := p.value(&s.outputs[k])
		data, strides := partOf(t, i, &j.full.outputs[k])
		// Setting up a Move would outlast a small copy.
		if n := len(y.Data); alike(y.Shape, y.Strides, strides) && (kernel.Parts(r, n, n) <= 1 || r.Threads() == 1) {
			copy(data, y.Data)
		} else {
			strided.Move(r, y.Shape, data, strides, y.Data, y.Strides)
		}
	}
}

// alike reports whether two sets of strides lay out a shape in the same way.
func alike(shape, a, b []int) bool {
	for i, d := range shape {
		if d > 1 && a[i] != b[i] {
			return false
		}
	}
	return true
}
