package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/kernel"
	"github.com/quern/quern/internal/parallel"
	"github.com/quern/quern/internal/strided"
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

// image reports whether v is computed channels-last. If no input is, a selection would only add copies.
func (v *value) image() bool { return v.Layout == graph.ChannelsLast && v.data == nil }

// selectChannels makes v a selection, if it only moves the channels of images. The
// program must be separable, so that no other axis depends on the batch.
func (rw *rewriter) selectChannels(v *value) {
	from, channel := v.movesChannels()
	if from == nil {
		return
	}
	// A few numbers for each channel that is listed, and a slot for each input.
	size := float64(v.Shape[1])
	for _, x := range from {
		size += float64(x.Shape[1] + 8*len(x.in))
	}
	if !slices.ContainsFunc(from, (*value).image) || !rw.afford(kernel.Cost{Shared: 8 * size}) {
		return
	}
	var all []pick
	var sources []*value
	for _, x := range from {
		s, in := x.selected()
		for _, p := range s.picks {
			all = append(all, pick{len(sources) + p.source, p.channel})
		}
		sources = append(sources, in...)
	}
	picks, numbers := make([]pick, v.Shape[1]), map[*value]int{}
	v.in = nil
	for i := range picks {
		p := all[channel(i)]
		x := sources[p.source]
		if _, ok := numbers[x]; !ok {
			numbers[x], v.in = len(v.in), append(v.in, x)
		}
		picks[i] = pick{numbers[x], p.channel}
	}
	v.op, v.Type = newSelection(picks, v.in), graph.NewType(v.Shape, graph.ChannelsLast)
}

// movesChannels returns the values whose channels v moves, if that is all it does, and
// which of their channels, numbered through, each of its own is.
func (v *value) movesChannels() (from []*value, channel func(int) int) {
	if len(v.Shape) != 4 {
		return nil, nil
	}
	x := v.in[0]
	switch op := v.op.(type) {
	case graph.Concat:
		if strided.Wrap(op.Axis, 4) == 1 {
			return v.in, func(i int) int { return i }
		}
	case graph.Slice:
		if strided.Wrap(op.Axis, 4) == 1 {
			return v.in, func(i int) int { return max(strided.Wrap(op.Start, x.Shape[1]), 0) + i*op.Step }
		}
	case graph.Gather:
		if strided.Wrap(op.Axis, 4) == 1 {
			return v.in, func(i int) int { return strided.Wrap(op.Indices[i], x.Shape[1]) }
		}
	case graph.Reshape: // a shuffle makes a matrix of the channels, and transposes it
		if swap, ok := x.op.(graph.Permute); ok && slices.Equal(swap.Axes, []int{0, 2, 1, 3, 4}) {
			matrix := x.in[0]
			_, ok := matrix.op.(graph.Reshape)
			if s := matrix.Shape; ok && matrix.in[0].like(v) && s[0] == v.Shape[0] && s[1]*s[2] == v.Shape[1] {
				return matrix.in, func(i int) int { return i%s[1]*s[2] + i/s[1] }
			}
		}
	}
	return nil, nil
}

// selected returns v as a selection, and that selection's inputs.
func (v *value) selected() (*selection, []*value) {
	if s, ok := v.op.(*selection); ok {
		return s, v.in
	}
	return v.whole()
}

// whole returns the selection of all v's channels, and its input.
func (v *value) whole() (*selection, []*value) {
	picks, in := make([]pick, v.Shape[1]), []*value{v}
	for i := range picks {
		picks[i].channel = i
	}
	return newSelection(picks, in), in
}

func newSelection(picks []pick, in []*value) *selection {
	s := &selection{picks, kernel.Gather{Channels: len(picks)}}
	for _, x := range in {
		s.Sources = append(s.Sources, x.Shape[1])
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
func (s *selection) Shape(in []graph.Type) ([]int, error) {
	x := in[0].Shape
	for i, channels := range s.Sources {
		if !slices.Equal(in[i].Shape, []int{x[0], channels, x[2], x[3]}) {
			return nil, fmt.Errorf("input %v does not fit input %v", in[i].Shape, x)
		}
	}
	return []int{x[0], s.Channels, x[2], x[3]}, nil
}

// Layouts implements graph.Op.
func (*selection) Layouts(_ []graph.Type, want []graph.Layout) graph.Layout {
	for i := range want {
		want[i] = graph.ChannelsLast
	}
	return graph.ChannelsLast
}

// Cost serves graph.Cost.
func (s *selection) Cost(x []int) kernel.Cost { return s.Gather.Cost(x[0] * x[2] * x[3]) }

// Forward implements graph.Op.
func (s *selection) Forward(r *parallel.Runner, in []graph.Operand, out graph.Operand) {
	kernel.GatherChannels(r, &s.Gather, len(out.Data)/s.Channels, in, out.Data)
}
