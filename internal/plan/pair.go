package plan

import (
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/kernel"
	"github.com/quern/quern/internal/parallel"
)

// A pair is two filters that run together, so that what passes between them
// stays in cache.
type pair struct {
	front *filter
	*filter
}

// join makes v a pair if it and its input are packed filters that suit one.
func (v *value) join() {
	back, ok := v.op.(*filter)
	if !ok || back.product || len(v.in) > 1 {
		return
	}
	x := v.in[0]
	if front, ok := x.op.(*filter); ok && x.uses == 1 && len(x.in) == 1 && front.packed.Feeds(back.packed) {
		v.op, v.in = pair{front, back}, x.in
	}
}

// Name implements graph.Op.
func (pair) Name() string { return "pair" }

// Shape implements graph.Op.
func (p pair) Shape(in []graph.Type) ([]int, error) {
	between, err := p.front.Shape(in)
	if err == nil {
		err = graph.CheckShape(between)
	}
	if err != nil {
		return nil, err
	}
	return p.filter.Shape([]graph.Type{{Shape: between}})
}

// Cost serves graph.Cost.
func (p pair) Cost(x []int) kernel.Cost { return p.front.packed.PairCost(p.packed, x[0]) }

// Forward implements graph.Op.
func (p pair) Forward(r *parallel.Runner, in []graph.Operand, out graph.Operand) {
	p.front.packed.ConvPair(r, p.packed, in[0].Shape[0], in[0].Data, out.Data, p.front.epilogue(nil), p.epilogue(nil))
}
