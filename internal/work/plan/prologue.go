package plan

import (
	"math"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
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
func prepare(rw *rewriter, v *graph.Value, f *filter) bool {
	if f.product || f.bytes != nil || !f.shape.Pointwise() || v.In[0].Uses > 1 || !v.In[0].Shape[1].Known() {
		return false
	}
	p, x := &prepared{filter: f}, v.In[0]
	var gate []*graph.Value
	if norm, clamp, ok := rw.normalization(x); ok {
		p.prologue = kernel.Prologue{Mean: data(x.In[3]), Scale: norm, Shift: data(x.In[2]), Clamp: clamp}
		x = x.In[0]
	} else if i := gateOf(x); i >= 0 {
		zeros := make([]float32, f.shape.In)
		p.prologue, p.gated = kernel.Prologue{Mean: zeros, Shift: zeros}, true
		x, gate = x.In[1-i], x.In[i:i+1]
	}
	var in []*graph.Value
	if s, ok := x.Op.(*selection); ok && x.Uses == 1 && !p.gated {
		in = x.In
		p.sort(s, in)
	} else if x != v.In[0] {
		p.from, in = whole(x)
	} else {
		return false
	}
	p.prologue.Gather = &p.from.Gather
	return become(v, p, slices.Concat(in, gate, v.In[1:])...)
}

// normalization returns each channel's scale and the clamp, if v is a batch norm by constants.
func (rw *rewriter) normalization(v *graph.Value) (scale []float32, clamp kernel.Clamp, ok bool) {
	norm, ok := v.Op.(graph.Normalize)
	if !ok {
		norm.BatchNorm, ok = v.Op.(graph.BatchNorm)
	}
	if !ok || !allConstant(v.In[1:]) || !rw.afford(kernel.Cost{Shared: 3 * float64(v.In[4].Weight.Len())}) {
		return nil, clamp, false
	}
	for c, variance := range data(v.In[4]) {
		scale = append(scale, data(v.In[1])[c]/float32(math.Sqrt(float64(variance+norm.Eps))))
	}
	return scale, norm.Clamp, true
}

// gateOf returns which of v's inputs scales each channel of each image in the other, as in
// squeeze-and-excitation, or -1.
func gateOf(v *graph.Value) int {
	if op, ok := v.Op.(graph.Binary); ok && op == graph.Mul {
		for i, g := range v.In {
			if slices.Equal(g.Shape, slices.Concat(v.Shape[:2], graph.ShapeOf(1, 1))) && slices.Equal(v.In[1-i].Shape, v.Shape) {
				return i
			}
		}
	}
	return -1
}

// sort has p read s's channels as they lie in memory. The filter's weights change places
// instead, so a shuffle costs nothing.
func (p *prepared) sort(s *selection, in []*graph.Value) {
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
func (p *prepared) Shape(in []graph.Shape) (graph.Shape, error) {
	x, err := p.from.Shape(in)
	if err != nil {
		return nil, err
	}
	return p.filter.Shape(append([]graph.Shape{x}, in[p.own():]...))
}

// Settle implements graph.Settler.
func (p prepared) Settle(in []graph.Shape) graph.Op {
	p.filter = p.on(in[0])
	return &p
}

// Cost serves graph.Cost.
func (p *prepared) Cost(_ []graph.Type, out graph.Type) kernel.Cost {
	return p.packed.AfterCost(p.prologue.Gather, out.Shape[0])
}

// Forward implements graph.Op.
func (p *prepared) Forward(r *parallel.Runner, in []graph.Operand, out graph.Operand) {
	prologue, own := p.prologue, p.own()
	if p.gated {
		prologue.Scale = in[own-1].Data
	}
	kernel.ConvAfter(r, p.packed, prologue, out.Shape[0], in, out.Data, p.epilogue(in[own:]))
}
