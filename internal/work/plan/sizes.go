package plan

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/tensor"
)

// Sizes are what a call binds a program's open sizes to.
type Sizes struct {
	open       [graph.MaxOpen]int // as the program lists them, from the batch on
	unsqueezed bool               // a batch of 1 keeps its axis, whatever the graph says
}

// Batch returns the number of samples, which is 1 if the program's batch is not open.
func (s Sizes) Batch() int { return s.open[0] }

// part returns the sizes of so many samples, whose results are to be rows among others.
func (p *Program) part(s Sizes, batch int) Sizes {
	s.open[0], s.unsqueezed = batch, batch == 1 && p.unsqueezed != p.source
	return s
}

// UsualSizes returns the sizes of so many samples like those that the program was made
// for, with a row of results for each.
func (e *Executor) UsualSizes(batch int) (s Sizes) {
	for i, size := range e.open {
		s.open[i] = e.Usual[size.Name()]
	}
	if !slices.Contains(e.Inputs[0].Shape, graph.Batch) {
		batch = 1
	}
	return e.part(s, batch)
}

// binding returns those of the sizes that are set.
func (p *Program) binding(s Sizes) graph.Binding {
	b := graph.Binding{}
	for i, size := range p.open {
		if s.open[i] > 0 {
			b[size] = graph.Fixed(s.open[i])
		}
	}
	return b
}

// SizesOf checks the inputs against the shapes that the program declares, and returns their sizes.
func (p *Program) SizesOf(inputs []*tensor.Tensor) (s Sizes, err error) {
	if len(inputs) != len(p.Inputs) {
		return s, fmt.Errorf("the model has %d inputs, and was given %d", len(p.Inputs), len(inputs))
	}
	if i := slices.Index(inputs, nil); i >= 0 {
		return s, fmt.Errorf("input %q is nil", p.Inputs[i].Name)
	}
	for i, in := range p.Inputs {
		_, shape, _ := inputs[i].Raw()
		before, ok := s, len(shape) == len(in.Shape)
		for k := 0; ok && k < len(shape); k++ {
			want := in.Shape[k].Int()
			if at := slices.Index(p.open, in.Shape[k]); at >= 0 {
				if s.open[at] == 0 {
					s.open[at] = shape[k]
				}
				want = max(s.open[at], 1)
			}
			ok = shape[k] == want
		}
		if !ok {
			return s, fmt.Errorf("input %q has shape %v, and the model takes %v%s", in.Name, shape, p.binding(before).Shape(in.Shape), p.obstacle(inputs))
		}
	}
	s.open[0] = max(s.open[0], 1)
	return s, nil
}

// obstacle names the first operation, if any, that stands in the way of inputs of other shapes
// than the declared ones. A reshape must give what it always has, and not put the rest in its -1.
func (p *Program) obstacle(inputs []*tensor.Tensor) string {
	b, shapes := graph.Binding{}, []graph.Shape{}
	for i, x := range inputs {
		b.Match(p.Inputs[i].Shape, x.Shape())
		if shapes = append(shapes, graph.ShapeOf(x.Shape()...)); x.Rank() != len(p.Inputs[i].Shape) || x.Len() == 0 {
			return ""
		}
	}
	_, err := p.unsqueezed.Rebuild(shapes, func(old *graph.Value, _ []*graph.Value) (graph.Op, error) {
		if _, ok := old.Op.(graph.Reshape); ok {
			return graph.Reshape{To: b.Shape(old.Shape)}, nil
		}
		return b.Op(old.Op), nil
	})
	if err != nil {
		return ": " + err.Error()
	}
	return ""
}

// check reports the operation that cannot take the sizes.
func (p *Program) check(s Sizes) error {
	g, b := p.source, p.binding(s)
	if s.unsqueezed {
		g = p.unsqueezed
	}
	if _, err := g.At(b); err != nil && len(p.open) > 1 {
		return fmt.Errorf("an input of shape %v: %w", b.Shape(g.Inputs[0].Shape), err)
	} else if err != nil {
		return fmt.Errorf("a batch of %d: %w", s.Batch(), err)
	}
	return nil
}
