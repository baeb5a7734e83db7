package autograd

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/tensor"
)

// An Op is an operation of the program's own, for what cannot be composed from
// this package's. A model that uses one can be trained but not frozen.
//
// Its functions get contiguous tensors, which they must neither change nor keep.
type Op struct {
	Name    string
	Forward func(in []*tensor.Tensor) *tensor.Tensor
	// Backward is given Forward's result and that result's gradient. It returns
	// a gradient for each input, where nil means zeros.
	Backward func(in []*tensor.Tensor, out, grad *tensor.Tensor) []*tensor.Tensor
}

// Apply runs op on one or more values.
func (op Op) Apply(in ...Value) Value {
	if len(in) == 0 {
		panic(fmt.Sprintf("autograd: %s: no inputs", op.Name))
	}
	in = slices.Clone(in)
	tensors := make([]*tensor.Tensor, len(in))
	for i, v := range in {
		if v.node().value.Layout != graph.RowMajor {
			in[i] = apply(graph.Relayout{To: graph.RowMajor}, v)
		}
		tensors[i] = in[i].node().value.Tensor()
	}
	return apply(custom{op, op.Forward(tensors)}, in...)
}

// custom is the graph.Op of an Op that has already run, since only running it
// tells the shape of its result.
type custom struct {
	f      Op
	result *tensor.Tensor
}

func (op custom) Name() string { return op.f.Name }
func (op custom) Shape([]graph.Shape) (graph.Shape, error) {
	return graph.ShapeOf(op.result.Shape()...), nil
}
func (custom) Layouts([]graph.Type, []graph.Layout) graph.Layout { return graph.RowMajor }

func (op custom) Forward(_ *parallel.Runner, _ []graph.Operand, out graph.Operand) {
	out.Tensor().CopyFrom(op.result)
}

func (op custom) Backward(g *graph.Grad) {
	if op.f.Backward == nil {
		panic(fmt.Sprintf("autograd: Backward: %s has no gradient", op.f.Name))
	}
	in := make([]*tensor.Tensor, len(g.In))
	for i, x := range g.In {
		in[i] = x.Tensor()
	}
	grads := op.f.Backward(in, g.Out.Tensor(), g.DOut.Tensor())
	if len(grads) != len(in) {
		panic(fmt.Sprintf("autograd: %s: %d gradients for %d inputs", op.f.Name, len(grads), len(in)))
	}
	for i, grad := range grads {
		if grad == nil || !g.Needs(i) {
			continue
		}
		if !slices.Equal(grad.Shape(), g.In[i].Shape) {
			panic(fmt.Sprintf("autograd: %s: gradient %v does not fit input %v", op.f.Name, grad.Shape(), g.In[i].Shape))
		}
		g.Write(i).Tensor().CopyFrom(grad)
	}
}
