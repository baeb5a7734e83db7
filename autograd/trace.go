package autograd

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/trace"
	"github.com/quern/quern/tensor"
)

func init() { trace.Autograd = trace.Hooks[Value]{Record: record, Apply: apply} }

// record implements [trace.Hooks].
func record(forward func(inputs []Value) []Value, inputs ...*tensor.Tensor) (*trace.Trace, error) {
	tr := &tracer{position: map[int]int{}, leaves: map[*tensor.Tensor]int{}}
	tr.Names = map[string]int{}
	t := &Tape{NoGrad: true, tracer: tr}
	values := make([]Value, len(inputs))
	for i, x := range inputs {
		values[i] = t.Input(x)
		at := tr.position[values[i].id]
		tr.Nodes[at].Variable, tr.Inputs = true, append(tr.Inputs, at)
		delete(tr.leaves, x) // another use of the tensor is not this input
	}
	for _, v := range forward(values) {
		if v.tape != t || v.generation != 0 {
			tr.refuse("it returns a value that is not on its input's tape")
		}
		tr.Outputs = append(tr.Outputs, tr.position[v.id])
	}
	if tr.err != nil {
		return nil, tr.err
	}
	return &tr.Trace, nil
}

// A tracer builds a Trace. The methods of a nil tracer do nothing.
type tracer struct {
	trace.Trace
	position map[int]int // of each of the tape's nodes
	leaves   map[*tensor.Tensor]int
	err      error
}

func (tr *tracer) refuse(reason string) {
	if tr != nil && tr.err == nil {
		tr.err = fmt.Errorf("the model cannot be frozen: %s", reason)
	}
}

func (tr *tracer) leaf(id int, x *tensor.Tensor) {
	if tr == nil {
		return
	}
	if _, seen := tr.leaves[x]; !seen {
		tr.leaves[x] = len(tr.Nodes)
		tr.Nodes = append(tr.Nodes, trace.Node{Shape: x.Shape(), Tensor: x})
	}
	tr.position[id] = tr.leaves[x]
}

func (tr *tracer) op(id int, op graph.Op, in, shape []int) {
	if tr == nil || tr.err != nil {
		return
	}
	switch op.(type) {
	case graph.Relayout, graph.Identity:
		tr.position[id] = tr.position[in[0]]
		return
	case custom:
		tr.refuse(fmt.Sprintf("operation %q is the program's own code, which a model file cannot hold", op.Name()))
	}
	if _, err := graph.Encode(op); err != nil {
		tr.refuse(err.Error())
	}
	n := trace.Node{Op: op, Shape: slices.Clone(shape)}
	for _, x := range in {
		n.In = append(n.In, tr.position[x])
		n.Variable = n.Variable || tr.Nodes[tr.position[x]].Variable
	}
	tr.position[id] = len(tr.Nodes)
	tr.Nodes = append(tr.Nodes, n)
}

func (tr *tracer) read(id int) {
	if tr == nil || tr.err != nil {
		return
	}
	if n := tr.Nodes[tr.position[id]]; n.Op == nil && n.Variable {
		tr.refuse("it reads the numbers in its input")
	} else if n.Variable {
		tr.refuse(fmt.Sprintf("it reads the result of %s, which depends on its input", n.Op.Name()))
	}
}

func (tr *tracer) name(id int, name string) {
	if tr != nil {
		tr.Names[name] = tr.position[id]
	}
}
