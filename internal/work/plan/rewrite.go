package plan

import (
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
)

// A rewriter replaces nodes by cheaper ones. A node that absorbs an earlier one
// keeps its own place in the order, and leaves that one unread.
type rewriter struct {
	*Program
	r *parallel.Runner
	// Whether a rewrite is right follows from open shapes. Whether it pays, as whether
	// Winograd's method does, is judged at typical sizes: the usual ones, or a guess.
	usual, typical graph.Binding
	// What may still be spent on folding and packing. A small file can describe huge
	// constants, or use one weight many times. What exceeds this is left for run
	// time, where the Executor's limits apply.
	floats, work float64

	byteWeights map[*graph.Value]bool
}

const typicalBatch, typicalSide = 2, 256

func newRewriter(r *parallel.Runner, p *Program) *rewriter {
	// Winograd's filters are four times the size of their weights, and a little more.
	rw := &rewriter{p, r, p.UsualSizes(), p.UsualSizes(), 1<<24 + 6*float64(p.weights), 1<<33 + 1024*float64(p.weights), map[*graph.Value]bool{}}
	for _, size := range p.open {
		if _, ok := rw.typical[size]; !ok {
			rw.typical[size] = graph.Fixed(typicalSide)
		}
	}
	rw.typical[graph.Batch] = graph.Fixed(typicalBatch)
	for _, v := range p.Nodes {
		v.Layout = rw.arrange(v).Out.Layout
	}
	return rw
}

// typeOf returns v's type at the typical sizes.
func (rw *rewriter) typeOf(v *graph.Value) graph.Type {
	shape := rw.typical.Shape(v.Shape).Ints()
	for i, n := range shape {
		shape[i] = min(max(n, 1), graph.MaxLen)
	}
	return graph.NewType(shape, v.Layout)
}

func (rw *rewriter) typesOf(values []*graph.Value) []graph.Type {
	types := make([]graph.Type, len(values))
	for i, x := range values {
		types[i] = rw.typeOf(x)
	}
	return types
}

func (rw *rewriter) arrange(v *graph.Value) graph.Step {
	return graph.Arrange(v.Op, rw.typesOf(v.In), rw.typeOf(v).Shape)
}

// afford spends the cost of making c.Shared floats, if that much is left.
func (rw *rewriter) afford(c kernel.Cost) bool {
	if c.Shared > rw.floats || c.Private > freeScratch || c.Work > rw.work {
		return false
	}
	rw.floats, rw.work = rw.floats-c.Shared, rw.work-c.Work
	return true
}

// A rule rewrites a node, and reports whether it is done with it.
type rule func(rw *rewriter, v *graph.Value) bool

// rules returns the pass that tries some rules, in order, on each node.
func rules(list ...rule) func(*rewriter) {
	return func(rw *rewriter) {
		for _, v := range rw.Nodes {
			for _, rule := range list {
				if rule(rw, v) {
					break
				}
			}
		}
	}
}

// on makes a rule for the operations of type T.
func on[T any](f func(rw *rewriter, v *graph.Value, op T) bool) rule {
	return func(rw *rewriter, v *graph.Value) bool {
		op, ok := v.Op.(T)
		return ok && f(rw, v, op)
	}
}

// either makes a rule for x op y, which also tries y op x if that is the same.
func either(f func(rw *rewriter, v *graph.Value, op graph.Binary, x, y *graph.Value) bool) rule {
	return on(func(rw *rewriter, v *graph.Value, op graph.Binary) bool {
		a, b := v.In[0], v.In[1]
		return f(rw, v, op, a, b) || (op == graph.Add || op == graph.Mul) && f(rw, v, op, b, a)
	})
}

// become makes v another operation on other inputs, for a rule to return.
func become(v *graph.Value, op graph.Op, in ...*graph.Value) bool {
	v.Op, v.In = op, in
	return true
}

func allConstant(values []*graph.Value) bool {
	return !slices.ContainsFunc(values, func(v *graph.Value) bool { return v.Weight == nil })
}

// data returns a weight's elements.
func data(v *graph.Value) []float32 { return v.Weight.Contiguous().Data() }

// skipIdentities has v read past them. One that is an output stays, and costs nothing.
func skipIdentities(_ *rewriter, v *graph.Value, _ graph.Op) bool {
	for i, x := range v.In {
		if _, ok := x.Op.(graph.Identity); ok {
			v.In[i] = x.In[0]
		}
	}
	return false
}

// fold computes v now if its inputs are constants.
func fold(rw *rewriter, v *graph.Value, op graph.Op) bool {
	if _, isIdentity := op.(graph.Identity); isIdentity || v.Variable || rw.byteWeights[v] || !allConstant(v.In) {
		return false
	}
	out := rw.arrange(v).Out
	return rw.afford(graph.Cost(op, rw.typesOf(v.In), out).Plus(kernel.Cost{Shared: float64(out.Len())})) && v.Fold(rw.r) == nil
}

// chooseInputLayouts has each input copied in as its first reader wants it.
func (rw *rewriter) chooseInputLayouts() {
	for _, v := range slices.Backward(rw.Nodes) {
		want := make([]graph.Layout, len(v.In))
		v.Op.Layouts(rw.typesOf(v.In), want)
		for i, x := range v.In {
			if x.Op == nil && x.Weight == nil {
				x.Layout = want[i]
			}
		}
	}
}
