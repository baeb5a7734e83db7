package plan

import (
	"cmp"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
)

// A selection is an image each of whose channels is a channel of one of its inputs.
// Joining, splitting and shuffling channels all are, and so is any chain of them, which
// therefore copies once at most.
type selection struct {
	picks []pick // for each channel
	kernel.Gather
}

// A pick is a channel of one of a selection's inputs.
type pick struct{ source, channel int }

// isImage reports whether v is computed channels-last. If no input is, a selection would only add copies.
func isImage(v *graph.Value) bool { return v.Layout == graph.ChannelsLast && v.Weight == nil }

// selectChannels makes v a selection, if it only moves the channels of images.
func selectChannels(rw *rewriter, v *graph.Value, _ graph.Op) bool {
	from, channel := movesChannels(v)
	if from == nil || !v.Shape[1].Known() || slices.ContainsFunc(from, func(x *graph.Value) bool { return !x.Shape[1].Known() }) {
		return false
	}
	// A few numbers for each channel that is listed, and a slot for each input.
	size := float64(v.Shape[1].Int())
	for _, x := range from {
		size += float64(x.Shape[1].Int() + 8*len(x.In))
	}
	if !slices.ContainsFunc(from, isImage) || !rw.afford(kernel.Cost{Shared: 8 * size}) {
		return false
	}
	var all []pick
	var sources []*graph.Value
	for _, x := range from {
		s, in := selected(x)
		for _, p := range s.picks {
			all = append(all, pick{len(sources) + p.source, p.channel})
		}
		sources = append(sources, in...)
	}
	picks, numbers := make([]pick, v.Shape[1].Int()), map[*graph.Value]int{}
	v.In = nil
	for i := range picks {
		p := all[channel(i)]
		x := sources[p.source]
		if _, ok := numbers[x]; !ok {
			numbers[x], v.In = len(v.In), append(v.In, x)
		}
		picks[i] = pick{numbers[x], p.channel}
	}
	v.Layout = graph.ChannelsLast
	return become(v, newSelection(picks, v.In), v.In...)
}

// movesChannels returns the values whose channels v moves, if that is all it does, and
// which of their channels, numbered through, each of its own is.
func movesChannels(v *graph.Value) (from []*graph.Value, channel func(int) int) {
	if len(v.Shape) != 4 {
		return nil, nil
	}
	x := v.In[0]
	switch op := v.Op.(type) {
	case graph.Concat:
		if strided.Wrap(op.Axis, 4) == 1 {
			return v.In, func(i int) int { return i }
		}
	case graph.Slice:
		if strided.Wrap(op.Axis, 4) == 1 && op.Start.Known() && op.End.Known() {
			return v.In, func(i int) int { return graph.Limit(op.Start, x.Shape[1]).Int() + i*op.Step }
		}
	case graph.Gather:
		if strided.Wrap(op.Axis, 4) == 1 {
			return v.In, func(i int) int { return strided.Wrap(op.Indices[i], x.Shape[1].Int()) }
		}
	case graph.Reshape: // a shuffle makes a matrix of the channels, and transposes it
		if swap, ok := x.Op.(graph.Permute); ok && slices.Equal(swap.Axes, []int{0, 2, 1, 3, 4}) {
			matrix := x.In[0]
			_, ok := matrix.Op.(graph.Reshape)
			if s := matrix.Shape.Ints(); ok && slices.Equal(matrix.In[0].Shape, v.Shape) && matrix.Shape[0] == v.Shape[0] && min(s[1], s[2]) > 0 && v.Shape[1].Is(s[1]*s[2]) {
				return matrix.In, func(i int) int { return i%s[1]*s[2] + i/s[1] }
			}
		}
	}
	return nil, nil
}

// selected returns v as a selection, and that selection's inputs.
func selected(v *graph.Value) (*selection, []*graph.Value) {
	if s, ok := v.Op.(*selection); ok {
		return s, v.In
	}
	return whole(v)
}

// whole returns the selection of all v's channels, and its input.
func whole(v *graph.Value) (*selection, []*graph.Value) {
	picks, in := make([]pick, v.Shape[1].Int()), []*graph.Value{v}
	for i := range picks {
		picks[i].channel = i
	}
	return newSelection(picks, in), in
}

func newSelection(picks []pick, in []*graph.Value) *selection {
	s := &selection{picks, kernel.Gather{Channels: len(picks)}}
	for _, x := range in {
		s.Sources = append(s.Sources, x.Shape[1].Int())
	}
	for _, to := range s.order() {
		p := picks[to]
		if len(s.Runs) > 0 {
			run := &s.Runs[len(s.Runs)-1]
			if run.Source == p.source && run.First+run.Count == p.channel && to > run.To {
				if run.Count == 1 {
					run.Step = to - run.To
				}
				if to == run.To+run.Count*run.Step {
					run.Count++
					continue
				}
			}
		}
		s.Runs = append(s.Runs, kernel.Run{Source: p.source, First: p.channel, Count: 1, To: to, Step: 1})
	}
	return s
}

// order lists s's channels as they lie in its inputs.
func (s *selection) order() []int {
	order := make([]int, len(s.picks))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		return cmp.Or(s.picks[i].source-s.picks[j].source, s.picks[i].channel-s.picks[j].channel)
	})
	return order
}

// Name implements graph.Op.
func (*selection) Name() string { return "selection" }

// Shape implements graph.Op.
func (s *selection) Shape(in []graph.Shape) (graph.Shape, error) {
	return in[0].With(1, graph.Fixed(s.Channels)), nil
}

// Layouts implements graph.Op.
func (*selection) Layouts(_ []graph.Type, want []graph.Layout) graph.Layout {
	for i := range want {
		want[i] = graph.ChannelsLast
	}
	return graph.ChannelsLast
}

// Cost serves graph.Cost.
func (s *selection) Cost(_ []graph.Type, out graph.Type) kernel.Cost {
	return s.Gather.Cost(out.Len() / s.Channels)
}

// Forward implements graph.Op.
func (s *selection) Forward(r *parallel.Runner, in []graph.Operand, out graph.Operand) {
	kernel.GatherChannels(r, &s.Gather, len(out.Data)/s.Channels, in, out.Data)
}
