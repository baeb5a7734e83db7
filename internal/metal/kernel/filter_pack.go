package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// fill packs the OIHW filter w. For the gradient of the input, backward lists
// the taps in the order wanted, phases counts those of each sum, and inputs and outputs change places.
func (p *packed) fill(r *parallel.Runner, w []float32, backward, phases []int) {
	if p.method == depthwise {
		byTap := p.data
		if backward != nil {
			byTap = r.Floats(len(p.data))
		}
		Transpose(r, 1, p.groups, p.taps, w, byTap)
		for i, t := range backward {
			copy(p.data[i*p.groups:], byTap[t*p.groups:][:p.groups])
		}
		return
	}
	job := filterPacking{packed: *p, w: w, backward: backward, phases: phases}
	if p.narrow {
		job.inverses = p.balance(r, w, backward != nil)
	}
	// Inputs are cut too, unless their sum has one scale.
	if job.inStep = p.in; !p.narrow && p.taps > 1 {
		job.inStep = bandRows
	}
	units, panels := ints.CeilDiv(p.in, job.inStep), ints.CeilDiv(p.out, simd.Panel())
	each := times(2*MoveWork, p.floatRows()) / float64(units)
	all := work{rows: p.groups * units, cols: p.out, panel: simd.Panel(), each: each, row: line * each}
	if all.parts, all.splits = min(ints.CeilDiv(len(p.data)/panels, taskFloats), p.groups), min(ints.CeilDiv(len(p.data), taskFloats), panels); p.taps > 1 {
		all.finest = line
	}
	job.division = all.divide(r.Threads())
	parallel.For(r, job.parts*job.splits, job)
}

type filterPacking struct {
	packed
	w, inverses      []float32
	backward, phases []int
	inStep           int
	division         // of each group's runs of so many inputs, and of the columns
}

func (p *filterPacking) Do(task int, s *parallel.Scratch) {
	left, right := p.division.columns(task%p.splits, p.out)
	units := ints.CeilDiv(p.in, p.inStep)
	for lo, hi := span(task/p.splits, p.parts, p.groups*units); lo < hi; {
		group, first := lo/units, lo%units
		last := min(first+hi-lo, units)
		for col := left; col < right; col += simd.Panel() {
			p.panel(s, group, first*p.inStep, min(last*p.inStep, p.in), col, min(simd.Panel(), right-col))
		}
		lo += last - first
	}
}

// panel packs the inputs [top, bottom) of a panel, or of some columns of one.
func (p *filterPacking) panel(s *parallel.Scratch, group, top, bottom, col, cols int) {
	defer s.Release(s.Mark())
	first := col - col%simd.Panel()
	width := simd.Padded(min(simd.Panel(), p.out-first))
	w, dst := p.w[group*p.in*p.out*p.taps:], p.panels(group, first)[col-first:]
	weights := from(p.inverses, group*p.taps*p.in)
	if p.taps == 1 {
		m := Matrix{w, 1, p.in}
		if p.backward != nil {
			m = Matrix{w, p.out, 1}
		}
		if p.narrow {
			narrowPanel(s, dst, m.from(0, col), p.in, cols, weights)
		} else {
			pack(dst, m.from(0, col), p.in, cols)
		}
		return
	}

	step := width
	if p.narrow { // so that the floats stay in cache
		step = simd.Padded(ints.CeilDiv(width, ints.CeilDiv(p.floatRows(), simd.L2()/2/width)))
	}
	for j := 0; j < cols; j += step {
		mark := s.Mark()
		p.part(s, dst[top*width+j:], width, w, top, bottom-top, col+j, min(step, cols-j), weights)
		s.Release(mark)
	}
}

// floatRows returns the rows that a panel has in floats.
func (p *packed) floatRows() int {
	if p.method == winograd {
		return tilePoints * p.in
	}
	return p.taps * p.in
}

// tap returns the filter's tap that is packed ith.
func (p *filterPacking) tap(i int) int {
	if p.backward != nil {
		return p.backward[i]
	}
	return i
}

// part packs some inputs and columns of a panel, whose rows are a stride apart.
func (p *filterPacking) part(s *parallel.Scratch, dst []float32, stride int, w []float32, top, ins, col, cols int, weights []float32) {
	width, taps := simd.Padded(cols), p.taps
	byInput := s.Floats(ins * p.taps * width) // the taps of one input after another
	if cols < width {
		clear(byInput)
	}
	if p.backward == nil {
		simd.Transpose(byInput, width, w[(col*p.in+top)*p.taps:], p.in*p.taps, cols, ins*p.taps)
	} else {
		for i := range ins {
			simd.Transpose(byInput[i*p.taps*width:], width, w[((top+i)*p.out+col)*p.taps:], p.taps, cols, p.taps)
		}
		taps = len(p.backward)
	}

	switch {
	case p.method == winograd:
		transform := simd.Filter
		if p.backward != nil {
			transform = simd.ReversedFilter
		}
		panel := points{dst, stride, p.tapRows() * stride}
		floats := panel
		if p.narrow {
			floats = newPoints(s, p.in, width)
		}
		transform.Apply(floats.from(0), simd.Tiles{Data: byInput, Next: 9 * width, Row: 3 * width, Col: width}, ins, width, s.Floats(simd.TransformTemp))
		if p.narrow {
			floats.narrowColumns(panel, p.in, width, weights)
		}
	case p.narrow:
		p.narrowSums(s, dst, stride, simd.Source{Data: byInput, Width: width, Weights: weights})
	default:
		for t := range taps {
			simd.CopyRows(dst[t*p.in*stride:], stride, byInput[p.tap(t)*width:], p.taps*width, ins, width)
		}
	}
}
