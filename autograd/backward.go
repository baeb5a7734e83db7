package autograd

import (
	"fmt"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/simd"
)

// Backward adds the gradient of loss, which has one element, to the Grad of every
// parameter that it depends on. It uses up the operations that it passes: to
// train on two losses that share some, add the losses first.
func (t *Tape) Backward(loss Value) {
	root := loss.node()
	switch {
	case loss.tape != t:
		panic("autograd: Backward: the loss is on another tape")
	case len(root.value.Data) != 1:
		panic(fmt.Sprintf("autograd: Backward: the loss has shape %v, and must be one number", root.value.Shape))
	case !root.needsGrad:
		panic("autograd: Backward: the loss depends on no trainable parameter, or was computed under NoGrad")
	}
	t.restoreUnused()
	seed := t.pool.get(1)
	seed.data()[0] = 1
	t.contribute(root, seed)
	for id := loss.id; id >= 0; id-- {
		if t.nodes[id].grad.exists() {
			t.fusePooling(id)
			absorbed := t.fuseConv(id)
			t.differentiate(t.unspent(id))
			if absorbed != nil {
				t.pool.put(absorbed.memory)
				absorbed.spent = true
			}
		}
	}
}

// differentiate passes n's gradient on to its inputs, and recycles n's memory:
// all that used n came after it, and so is done.
func (t *Tape) differentiate(n *node) {
	op, ok := n.op.(graph.Differentiable)
	if !ok {
		panic(fmt.Sprintf("autograd: Backward: %s has no gradient", n.op.Name()))
	}
	if n.spent {
		panic(fmt.Sprintf("autograd: Backward: an earlier Backward has used up this %s", n.op.Name()))
	}
	s := &t.sink
	*s = sink{tape: t, node: n, handed: s.handed[:0], held: s.held[:0]}
	s.grad = graph.Grad{R: &t.runner, In: t.gather(n.op, n.in), Out: n.value, DOut: n.like(n.grad.data()), Sink: s}
	op.Backward(&s.grad)

	if !n.keep {
		t.pool.put(n.memory)
	}
	for _, h := range s.held {
		if h.to != nil {
			t.contribute(h.to, h.block)
		} else {
			t.pool.put(h.block)
		}
	}
	// Only one input can take the gradient's memory; any others get copies.
	if last := len(s.handed) - 1; last >= 0 {
		for _, x := range s.handed[:last] {
			t.add(x, n.grad.data())
		}
		t.contribute(s.handed[last], n.grad)
	} else {
		t.pool.put(n.grad)
	}
	n.grad, n.spent = block{}, true
}

// like lays a value of n's type over data.
func (n *node) like(data []float32) graph.Operand {
	o := n.value
	o.Data = data[:len(o.Data)]
	return o
}

// hasGrad reports whether n's gradient has had a contribution.
func (n *node) hasGrad() bool { return n.grad.exists() || n.param != nil && n.param.Grad != nil }

// gradient returns n's gradient, and whether it holds anything yet.
func (t *Tape) gradient(n *node) (g graph.Operand, started bool) {
	started = n.hasGrad()
	switch {
	case n.param != nil:
		if !started {
			n.param.startGrad(n.value.Shape)
		}
		return n.like(n.param.Grad.Data()), started
	case started:
	case n.private:
		n.grad, n.memory = n.memory, block{}
	default:
		n.grad = t.pool.get(len(n.value.Data))
	}
	return n.like(n.grad.data()), started
}

// add adds data to n's gradient.
func (t *Tape) add(n *node, data []float32) {
	if g, started := t.gradient(n); started {
		strided.Apply(&t.runner, simd.Add, g.Array, g.Array, n.like(data).Array)
	} else {
		strided.Copy(&t.runner, g.Array, n.like(data).Array)
	}
}

// contribute is add for a block that the caller gives up.
func (t *Tape) contribute(n *node, b block) {
	if n.param == nil && !n.grad.exists() {
		n.grad = b
		return
	}
	t.add(n, b.data())
	t.pool.put(b)
}

// A sink is the graph.Sink of the node being differentiated.
type sink struct {
	tape   *Tape
	node   *node
	grad   graph.Grad
	handed []*node // inputs that get the node's own gradient
	held   []held
}

// A held block was lent to the operation, as a temporary or for a gradient to
// be added to another.
type held struct {
	block
	to *node // nil for a temporary
}

func (s *sink) input(i int) *node { return &s.tape.nodes[s.node.in[i]] }

func (s *sink) Needs(i int) bool { return i < len(s.node.in) && s.input(i).needsGrad }

func (s *sink) Accumulate(i int) (graph.Operand, bool) { return s.tape.gradient(s.input(i)) }

func (s *sink) Write(i int) graph.Operand {
	x := s.input(i)
	if x.hasGrad() {
		return x.like(s.hold(len(x.value.Data), x))
	}
	g, _ := s.tape.gradient(x)
	return g
}

func (s *sink) Hand(i int) {
	if s.Needs(i) {
		s.handed = append(s.handed, s.input(i))
	}
}

func (s *sink) Temp(n int) []float32 { return s.hold(n, nil) }

func (s *sink) hold(n int, to *node) []float32 {
	b := s.tape.pool.get(n)
	s.held = append(s.held, held{b, to})
	return b.data()[:n]
}
