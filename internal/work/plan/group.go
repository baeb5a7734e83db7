package plan

import (
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
)

// A group is not a batch, whose size would decide a sample's last bits. Each member runs the
// schedule of one sample in its own memory, and only the products of one row are made together.

const (
	maxGroup = 32
	// weightWork is the multiply-adds that a row waits for a weight which no other row shares.
	weightWork = 16
	// fewWeights take less time to read than a caller takes to wait and be woken.
	fewWeights = 1 << 15
)

// stride returns the floats from one member's memory to the next.
func (s *schedule) stride() int { return parallel.WholeLines(max(s.size, 1)) }

// crowdFor returns a crowd for s, if groups that fit in so many floats would save a fifth of its time.
func crowdFor(s *schedule, room int) *crowd {
	c, weights := &crowd{joint: make([]*step, len(s.steps))}, 0
	for i, st := range s.steps {
		if op, shared := st.jointOp(); op != nil {
			c.joint[i], weights = &step{name: st.name, op: op}, weights+shared
		}
	}
	// A member that is cancelled must wait for its group, so that stays short.
	c.most = int(min(maxGroup, float64(room/s.stride()), 4*longWork/s.work))
	if s.batch != 1 || s.scratch > 0 || c.most < 2 || weights < fewWeights || weightWork*float64(weights) < s.work/4 {
		return nil
	}
	return c
}

// jointOp returns st's operation for a row from each member, if it has just one, and the floats of its weights.
func (st *step) jointOp() (graph.Op, int) {
	switch op := st.op.(type) {
	case *filter:
		if packed, weights := op.packed.Sole(); packed != nil && op.images(st.in[0].Type().Len()) == 1 {
			joint := *op
			joint.packed = packed
			return &joint, weights
		}
	case *chain:
		if len(op.Links) != 1 || op.Before.Norm != nil || st.in[0].Type().Len() != op.Width {
			break
		}
		if packed, weights := op.Links[0].Sole(); packed != nil {
			joint := *op
			joint.Links = []kernel.Link{op.Links[0]}
			joint.Links[0].Filter = packed
			return &joint, weights
		}
	}
	return nil, 0
}

// runGroup computes each member's outputs, unless that member fails or is cancelled.
func (ws *workspace) runGroup(group []*member) {
	s, joint := group[0].full, group[0].full.crowd.joint
	threads := ws.threads
	if s.crowd.thronged.Load() { // a worker would spin on the core where the next group should gather
		threads = 1
	}
	ws.reserve(s.crowd.most * s.stride())
	ws.runner.Enter()
	defer ws.runner.Leave()
	for from := 0; from <= len(s.steps); {
		to := len(s.steps)
		if i := slices.IndexFunc(joint[from:], func(st *step) bool { return st != nil }); i >= 0 && len(group) > 1 {
			to = from + i
		}
		for i, m := range group {
			if from == 0 {
				ws.load(&m.job, s, 0, &m.place, ws.memory[i*s.stride():], threads)
			}
			if ws.compute(&m.job, s.steps[from:to], &m.place, threads) && to == len(s.steps) && m.err() == nil {
				ws.store(&m.job, s, 0, &m.place)
			}
		}
		if to < len(s.steps) && !ws.together(joint[to], &s.steps[to], group) {
			for _, m := range group { // to learn whose fault it is
				ws.compute(&m.job, s.steps[to:to+1], &m.place, threads)
			}
		}
		from = to + 1
	}
}

// together runs the joint form of st on copies of the members' rows, and reports whether it could.
func (ws *workspace) together(joint, st *step, group []*member) bool {
	r, members := &ws.runner, len(group)
	defer r.Release(r.Mark())
	ws.operands = ws.operands[:0]
	for k := range st.in {
		all := st.in[k].Operand
		n := all.Type().Len()
		all.Data = r.Floats(members * n)
		for i, m := range group {
			copy(all.Data[i*n:][:n], m.place.value(&st.in[k]).Data)
		}
		ws.operands = append(ws.operands, all)
	}
	out := st.out.Operand
	n := out.Type().Len()
	if out.Data = r.Floats(members * n); joint.run(r, ws.operands, out) != nil {
		return false
	}
	for i, m := range group {
		copy(m.place.value(&st.out).Data, out.Data[i*n:][:n])
	}
	return true
}
