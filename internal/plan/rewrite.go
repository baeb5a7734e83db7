package plan

import (
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/kernel"
	"github.com/quern/quern/internal/parallel"
)

// A rewriter replaces nodes by cheaper ones. A node that absorbs an earlier one
// keeps its own place in the order, and leaves that one unread.
type rewriter struct {
	r *parallel.Runner
	// What may still be spent on folding and packing. A small file can describe huge
	// constants, or use one weight many times. What exceeds this is left for run
	// time, where the Executor's limits apply.
	floats, work float64
}

func newRewriter(r *parallel.Runner, weights int) *rewriter {
	// Winograd's filters are four times the size of their weights, and a little more.
	return &rewriter{r: r, floats: 1<<24 + 6*float64(weights), work: 1<<33 + 1024*float64(weights)}
}

// afford spends the cost of making c.Shared floats, if that much is left.
func (rw *rewriter) afford(c kernel.Cost) bool {
	if c.Shared > rw.floats || c.Private > freeScratch || c.Work > rw.work {
		return false
	}
	rw.floats, rw.work = rw.floats-c.Shared, rw.work-c.Work
	return true
}

func allConstant(values []*value) bool {
	return !slices.ContainsFunc(values, func(v *value) bool { return v.data == nil })
}

// fold computes v now if its inputs are constants, which are all row-major.
func (rw *rewriter) fold(v *value) {
	if !allConstant(v.in) {
		return
	}
	step, err := graph.Bind(v.op, v.inputTypes())
	if err != nil || !rw.afford(graph.Cost(v.op, v.inputTypes(), step.Out).Plus(kernel.Cost{Shared: float64(v.Len())})) {
		return
	}
	in := make([]graph.Operand, len(v.in))
	for i, x := range v.in {
		in[i] = rw.relayout(graph.NewOperand(x.Type, x.data), step.In[i])
	}
	out := rw.relayout(rw.apply(v.op, step.Out, in...), graph.RowMajor)
	v.op, v.in, v.data, v.Layout = nil, nil, out.Data, graph.RowMajor
}

func (rw *rewriter) apply(op graph.Op, t graph.Type, in ...graph.Operand) graph.Operand {
	out := graph.NewOperand(t, parallel.Alloc(t.Len()))
	op.Forward(rw.r, in, out)
	return out
}

func (rw *rewriter) relayout(x graph.Operand, to graph.Layout) graph.Operand {
	if x.Layout == to {
		return x
	}
	return rw.apply(graph.Relayout{To: to}, graph.NewType(x.Shape, to), x)
}
