package graph

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// A run is the trace of a program at some sizes, or nil if the program refuses them.
type run struct {
	sizes Binding
	*Graph
}

// Generalize returns a graph that does at any batch size what a program does, given a way to
// trace it and the shape of one sample of each input. Go code sees only numbers, so this
// compares traces: they may differ only in sizes that follow from the inputs', since any
// other difference would be baked in. If traces of other heights and widths agree in
// that way too, those are left open.
func Generalize(trace func(shapes []Shape) (*Graph, error), samples ...[]int) (*Graph, error) {
	var fixed, open []Shape
	var usual []int
	height, width := Open("height"), Open("width")
	for _, sample := range samples {
		shape := Shape{Batch}.with(sample)
		if fixed = append(fixed, shape); len(sample) == 3 && (usual == nil || slices.Equal(usual, sample[1:])) {
			shape, usual = Shape{Batch, shape[1], height, width}, sample[1:]
		}
		open = append(open, shape)
	}
	h, w := 1, 1
	if usual != nil {
		h, w = usual[0], usual[1]
	}
	try := func(batch, h, w int) (r run, err error) {
		r.sizes = Binding{Batch: Fixed(batch), height: Fixed(h), width: Fixed(w)}
		var shapes []Shape
		for _, shape := range open {
			shapes = append(shapes, r.sizes.Shape(shape))
		}
		r.Graph, err = trace(shapes)
		return r, err
	}
	// Neither batch is 1, which would broadcast, and their halves differ, however they are rounded.
	var runs []run
	for _, batch := range []int{2, 5} {
		r, err := try(batch, h, w)
		if runs = append(runs, r); err != nil {
			return nil, err
		}
	}
	g, err := merge(fixed, runs)
	if err != nil {
		return nil, fmt.Errorf("the computation differs between batches of 2 and 5: %w", err)
	}
	if usual == nil {
		return g, nil
	}

	var refused []run
	for _, to := range [][2]int{
		{2 * h, 3 * w}, {h + 1, w + 2}, {3*h + 3, 2*w + 1}, {h + 64, w + 32}, {(h + 1) / 2, (w + 1) / 2},
		{4096, 32}, {32, 4096}, {2, 3}, // for a branch on a size, and thin, to take little memory
	} {
		if r, err := try(2, to[0], to[1]); err == nil {
			runs = append(runs, r)
		} else {
			refused = append(refused, r)
		}
	}
	wide, err := merge(open, runs)
	if err != nil || len(runs) == 2 || slices.ContainsFunc(refused, func(r run) bool { _, err := wide.At(r.sizes); return err == nil }) {
		return g, nil //nolint:nilerr // it serves at its own height and width
	}
	wide.Usual = map[string]int{height.Name(): h, width.Name(): w}
	return wide, nil
}

// merge returns the graph with inputs of those shapes that is each run's at its sizes.
func merge(shapes []Shape, runs []run) (*Graph, error) {
	twins := map[*Value][]*Value{} // of each value of the first run, in all
	for _, r := range runs {
		if err := match(runs[0].Graph, r.Graph, twins); err != nil {
			return nil, err
		}
	}
	seen := slices.Concat(shapes...)
	return runs[0].Rebuild(shapes, func(old *Value, in []*Value) (Op, error) {
		ops := alike(twins[old])
		zero, at := func(Size) Size { return Size{} }, -1
		ok := !slices.ContainsFunc(ops, func(op Op) bool { return !reflect.DeepEqual(mapSizes(op, zero), mapSizes(ops[0], zero)) })
		op := mapSizes(ops[0], func(s Size) Size {
			if at++; ok {
				s, ok = fit(runs, func(run int) Size { return SizesOf(ops[run])[at] }, in[0].Shape, seen)
			}
			return s
		})
		if !ok {
			return nil, fmt.Errorf("%s (%q) changes its attributes", op.Name(), old.Name)
		}
		if v, err := Apply(op, in...); err == nil {
			seen = append(slices.DeleteFunc(seen, func(s Size) bool { return s.Known() || slices.Contains(v.Shape, s) }), v.Shape...)
		}
		return Settle(op, Shapes(in)), nil
	})
}

// match adds b's values to the twins of a's, if the two differ only in attributes and shapes.
func match(a, b *Graph, twins map[*Value][]*Value) error {
	twin := map[*Value]*Value{}
	for i, in := range a.Inputs {
		twin[in] = b.Inputs[i]
	}
	for i, v := range a.Nodes[:min(len(a.Nodes), len(b.Nodes))] {
		other, name := b.Nodes[i], fmt.Sprintf("%s (%q)", v.Op.Name(), v.Name)
		switch {
		case v.Op.Name() != other.Op.Name():
			return fmt.Errorf("%s becomes %s", name, other.Op.Name())
		case !slices.EqualFunc(v.In, other.In, func(x, y *Value) bool { return twin[x] == y || x.Weight != nil && y.Weight != nil }):
			return fmt.Errorf("%s takes other inputs", name)
		case !slices.EqualFunc(v.In, other.In, sameWeight):
			return fmt.Errorf("%s takes a constant that changes", name)
		}
		twin[v], twins[v] = other, append(twins[v], other)
	}
	if n := min(len(a.Nodes), len(b.Nodes)); len(a.Nodes) != len(b.Nodes) {
		return fmt.Errorf("only one has a further %s", slices.Concat(a.Nodes[n:], b.Nodes[n:])[0].Op.Name())
	}
	if !slices.EqualFunc(a.Outputs, b.Outputs, func(x, y *Value) bool { return twin[x] == y }) {
		return errors.New("it has other outputs")
	}
	return nil
}

func sameWeight(a, b *Value) bool {
	return a.Weight == b.Weight || slices.Equal(a.Shape, b.Shape) && slices.EqualFunc(a.Weight.Contiguous().Data(), b.Weight.Contiguous().Data(),
		func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) })
}

// alike returns the operations of a node's twins. A reshape that names the batch size is
// left to infer it.
func alike(twins []*Value) (ops []Op) {
	a, b, free := twins[0], twins[1], -1
	if _, ok := a.Op.(Reshape); ok && !reflect.DeepEqual(a.Op, b.Op) {
		for i := range min(len(a.Shape), len(b.Shape)) {
			if a.Shape[i] != b.Shape[i] {
				free = i
			}
		}
	}
	for _, v := range twins {
		if ops = append(ops, v.Op); free >= 0 && free < len(v.Shape) {
			ops[len(ops)-1] = Reshape{To: v.Shape.With(free, Fixed(-1))}
		}
	}
	return ops
}

// fit finds a size that has the wanted value in every run: a constant, or a multiple of some
// neighbouring axes of x, or else of the latest size seen that serves.
func fit(runs []run, want func(run int) Size, x, seen Shape) (Size, bool) {
	candidates := Shape{one}
	for count := 1; count <= len(x); count++ {
		for first := range len(x) - count + 1 {
			candidates = append(candidates, x[first:first+count].Len())
		}
	}
	for _, s := range slices.Backward(seen) {
		candidates = append(candidates, s)
	}
	for _, s := range candidates {
		s, fits := s.Mul(want(0).Div(runs[0].sizes.Size(s))), true
		for i, r := range runs {
			fits = fits && r.sizes.Size(s) == want(i)
		}
		if fits {
			return s, true
		}
	}
	return Size{}, false
}
