package autograd

import (
	"fmt"
	"math/rand/v2"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/tensor"
)

// A Tape records operations so that they can be differentiated. It is for one
// goroutine at a time; its operations use all cores by themselves.
type Tape struct {
	// NoGrad makes the results of operations constants for as long as it is
	// set. Evaluation then takes less memory.
	NoGrad bool
	// NormShare, if above 0, makes training passes measure batch-norm statistics for evaluation:
	// it takes the place of every Momentum that is not 0, and Dropout does nothing.
	NormShare float32
	// NormGroup, if not nil, has batch norm train on the statistics of several processes' batches
	// together. Its Sum replaces each value by the sum of theirs, forward and backward.
	NormGroup interface{ Sum(values []float32) }
	// Precision is that of the products that are recorded while it is set, and of their gradients.
	Precision Precision

	nodes      []node
	generation uint64 // counts resets
	pool       pool
	ints       []int // backs the lists that nodes keep
	runner     parallel.Runner
	random     rand.PCG
	tracer     *tracer // nil outside Trace

	// Reused by every operation.
	types    []graph.Type
	operands []graph.Operand
	sink     sink
}

// A node is one value: a leaf, or the result of op.
type node struct {
	op     graph.Op
	in     []int
	value  graph.Operand
	param  *Param
	traced *graph.Value // what stands for it in a trace

	owner  int   // the node whose memory holds value: this one, unless it is a view
	memory block // none if that is not the pool's, or is another node's
	grad   block // none until the first contribution, and for a param

	needsGrad bool
	keep      bool // memory must outlast Backward
	private   bool // has no handle and one use, which may overwrite it
	spent     bool // Backward has passed it
	cheap     bool // is to be shed after its first use
	shed      bool // has no memory, and is computed when it is needed
	reached   bool // only during AppendParams
}

// NewTape returns an empty tape.
func NewTape() *Tape { return new(Tape) }

// Reset empties the tape for the next step, and ends the life of its Values.
func (t *Tape) Reset() {
	clear(t.nodes)
	t.nodes, t.ints = t.nodes[:0], t.ints[:0]
	t.pool.reset()
	t.generation++
}

// Bytes returns how much memory the tape holds for values and their gradients.
func (t *Tape) Bytes() (n int64) {
	for _, s := range t.pool.all {
		n += 4 * int64(len(s.data))
	}
	return n
}

// Seed restarts the generator that Dropout draws from. Reset does not.
func (t *Tape) Seed(a, b uint64) { t.random.Seed(a, b) }

// Rand returns the generator that [Tape.Seed] restarts, for layers with randomness of their own.
func (t *Tape) Rand() *rand.Rand {
	t.tracer.refuse("it draws random numbers")
	return rand.New(&t.random)
}

// Input puts x on the tape as a constant: a batch, a target or any other value
// that needs no gradient. A contiguous or channels-last x is not copied, so it
// must not change until the step is over.
func (t *Tape) Input(x *tensor.Tensor) Value { return t.leaf(x, node{}) }

// Param puts p on the tape. Its value must not change until after Backward.
// A nil p gives the zero Value, which stands for an absent bias or scale.
func (t *Tape) Param(p *Param) Value {
	if p == nil {
		return Value{}
	}
	if !p.Value.IsContiguous() {
		panic(fmt.Sprintf("autograd: the parameter of shape %v is not contiguous", p.Value.Shape()))
	}
	return t.leaf(p.Value, node{param: p, needsGrad: !p.Frozen})
}

func (t *Tape) leaf(x *tensor.Tensor, n node) Value {
	n.value, n.owner = graph.OperandOf(x), len(t.nodes)
	check(graph.CheckShape(n.value.Shape))
	n.traced = t.tracer.leaf(x)
	return t.push(n)
}

// blank returns a constant, and its memory for the caller to fill.
func (t *Tape) blank(typ graph.Type) (Value, []float32) {
	n := node{owner: len(t.nodes), memory: t.pool.get(typ.Len())}
	n.value = graph.NewOperand(typ, n.memory.data())
	return t.push(n), n.value.Data
}

// orFull returns v, or if that is absent a vector of n copies of x.
func (t *Tape) orFull(v Value, x float32, n int) Value {
	if v.tape != nil {
		return v
	}
	if t.tracer != nil {
		return t.Input(tensor.Full(x, n))
	}
	v, data := t.blank(graph.Type{Shape: []int{n}})
	simd.Fill(data, x)
	return v
}

func (t *Tape) push(n node) Value {
	t.nodes = append(t.nodes, n)
	return Value{t, len(t.nodes) - 1, t.generation}
}

// hold returns the lists joined, in memory that lasts until Reset.
func (t *Tape) hold(lists ...[]int) []int {
	at := len(t.ints)
	for _, list := range lists {
		t.ints = append(t.ints, list...)
	}
	return t.ints[at:len(t.ints):len(t.ints)]
}

// apply checks op against its inputs, gives them the layouts that it wants, and runs it.
func apply(op graph.Op, in ...Value) Value {
	in[0].meta()
	t := in[0].tape
	if m, ok := op.(graph.Multiplier); ok && t.Precision != Float32 && t.tracer == nil {
		op = m.In(kernel.Precision(t.Precision))
	}
	at := len(t.ints)
	t.types = t.types[:0]
	for _, v := range in {
		v.meta()
		t.types = append(t.types, v.tape.unspent(v.id).value.Type())
		t.ints = append(t.ints, v.id)
		if v.tape != t {
			panic(fmt.Sprintf("autograd: %s: the inputs are on different tapes", op.Name()))
		}
	}
	ids := t.ints[at:]
	step, err := graph.Bind(op, t.types)
	check(err)
	for i, id := range ids {
		if x := t.nodes[id].value; x.Layout != step.In[i] {
			to := graph.Step{Out: graph.Type{Shape: x.Shape, Layout: step.In[i]}}
			ids[i] = t.run(graph.Relayout{To: step.In[i]}, t.hold([]int{id}), to).id
		}
	}
	return t.run(op, ids, step)
}

// run computes and records op, whose inputs have the layouts that it wants.
func (t *Tape) run(op graph.Op, in []int, step graph.Step) Value {
	n := node{op: op, in: in, owner: len(t.nodes), traced: t.tracer.op(t, op, in)}
	if n.traced != nil && n.traced.Variable {
		n.value = t.tracer.placeholder(step.Out)
		return t.push(n)
	}
	for _, id := range in {
		n.needsGrad = n.needsGrad || t.nodes[id].needsGrad && !t.NoGrad
	}
	operands := t.gather(op, in)
	check(graph.Check(op, operands))
	n.cheap = isCheap(op) && n.needsGrad && len(step.Out.Shape) > 2
	switch first := &t.nodes[in[0]]; {
	case n.cheap:
		n.shed, n.value = true, graph.NewOperand(step.Out, first.value.Data) // for its type alone
	case step.View || first.private && !n.needsGrad:
		n.owner, n.value = first.owner, graph.NewOperand(step.Out, first.value.Data)
	default:
		n.memory = t.pool.get(step.Out.Len())
		n.value = graph.NewOperand(step.Out, n.memory.data())
	}
	if !step.View && !n.shed {
		op.Forward(&t.runner, operands, n.value)
	}
	v := t.push(n)
	if len(step.Out.Shape) <= 2 || !n.needsGrad {
		t.nodes[n.owner].keep = true
	}
	for _, id := range in {
		t.shed(id, step.View)
	}
	return v
}

// check panics on a programmer's mistake.
func check(err error) {
	if err != nil {
		panic("autograd: " + err.Error())
	}
}
