package plan

import (
	"fmt"
	"math"
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/kernel"
	"github.com/quern/quern/internal/parallel"
)

// A prepared filter is a pointwise one that makes its own input, a tile at a time: a
// selection, which may be normalised or gated. It takes the selection's inputs, then
// any gate, then any addend.
type prepared struct {
	*filter
	from     *selection
	prologue kernel.Prologue
	gated    bool // the prologue's Scale is an input, with a number for each channel of each image
}

// prepare has v, if it is a pointwise filter, take over what only it reads.
func (v *value) prepare() {
	f, ok := v.op.(*filter)
	if !ok || f.product || !f.shape.Pointwise() || v.in[0].uses > 1 {
		return
	}
	p, x := &prepared{filter: f}, v.in[0]
	var gate []*value
	if norm, clamp, ok := x.normalization(); ok {
		p.prologue = kernel.Prologue{Mean: x.in[3].data, Scale: norm, Shift: x.in[2].data, Clamp: clamp}
		x = x.in[0]
	} else if i := x.gate(); i >= 0 {
		zeros := make([]float32, f.shape.In)
		p.prologue, p.gated = kernel.Prologue{Mean: zeros, Shift: zeros}, true
		x, gate = x.in[1-i], x.in[i:i+1]
	}
	var in []*value
	if s, ok := x.op.(*selection); ok && x.uses == 1 && !p.gated {
		in = x.in
		p.sort(s, in)
	} else if x != v.in[0] {
		p.from, in = x.whole()
	} else {
		return
	}
	p.prologue.Gather = &p.from.Gather
	v.op, v.in = p, slices.Concat(in, gate, v.in[1:])
}

// normalization returns each channel's scale and the clamp, if v is a batch norm by constants.
func (v *value) normalization() (scale []float32, clamp kernel.Clamp, ok bool) {
	norm, ok := v.op.(graph.Normalize)
	if !ok {
		norm.BatchNorm, ok = v.op.(graph.BatchNorm)
	}
	if !ok || !allConstant(v.in[1:]) {
		return nil, clamp, false
	}
	for c, variance := range v.in[4].data {
		scale = append(scale, v.in[1].data[c]/float32(math.Sqrt(float64(variance+norm.Eps))))
	}
	return scale, norm.Clamp, true
}

// gate returns which of v's inputs scales each channel of each image in the other, as in
// squeeze-and-excitation, or -1.
func (v *value) gate() int {
	if op, ok := v.op.(graph.Binary); ok && op == graph.Mul {
		for i, g := range v.in {
			gate := value{Type: graph.Type{Shape: []int{v.Shape[0], v.Shape[1], 1, 1}}, other: []int{v.other[0], v.Shape[1], 1, 1}}
			if g.like(&gate) && v.in[1-i].like(v) {
				return i
			}
		}
	}
	return -1
}

// sort has p read s's channels as they lie in memory. The filter's weights change places
// instead, so a shuffle costs nothing.
func (p *prepared) sort(s *selection, in []*value) {
	p.order = s.order()
	p.from = newSelection(reordered(s.picks, p.order), in)
	for _, each := range []*[]float32{&p.prologue.Mean, &p.prologue.Scale, &p.prologue.Shift} {
		if *each != nil {
			*each = reordered(*each, p.order)
		}
	}
}

func reordered[T any](s []T, order []int) []T {
	out := make([]T, len(order))
	for i, k := range order {
		out[i] = s[k]
	}
	return out
}

// own returns how many inputs come before any addend.
func (p *prepared) own() int {
	if p.gated {
		return len(p.from.Sources) + 1
	}
	return len(p.from.Sources)
}

// Name implements graph.Op.
func (*prepared) Name() string { return "prepared" }

// Shape implements graph.Op.
func (p *prepared) Shape(in []graph.Type) ([]int, error) {
	x, err := p.from.Shape(in)
	if err == nil {
		err = graph.CheckShape(x)
	}
	if err != nil {
		return nil, err
	}
	if gate := in[p.own()-1].Shape; p.gated && !slices.Equal(gate, []int{x[0], x[1], 1, 1}) {
		return nil, fmt.Errorf("gate %v does not fit input %v", gate, x)
	}
	return p.filter.Shape(append([]graph.Type{{Shape: x}}, in[p.own():]...))
}

// Cost serves graph.Cost.
func (p *prepared) Cost(x []int) kernel.Cost { return p.packed.AfterCost(p.prologue.Gather, x[0]) }

// Forward implements graph.Op.
func (p *prepared) Forward(r *parallel.Runner, in []graph.Operand, out graph.Operand) {
	prologue, own := p.prologue, p.own()
	if p.gated {
		prologue.Scale = in[own-1].Data
	}
	kernel.ConvAfter(r, p.packed, prologue, out.Shape[0], in, out.Data, p.epilogue(in[own:]))
}
