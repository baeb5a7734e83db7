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
	rw.chooseLayouts()
	return rw
}

// chooseLayouts foresees those that a schedule will give.
func (rw *rewriter) chooseLayouts() {
	views := map[*graph.Value]view{}
	for _, v := range rw.Nodes {
		out, x := rw.arrange(v).Out, rw.typeOf(v.In[0])
		if v.Layout = out.Layout; !isView(v.Op) || graph.CheckShape(x.Shape) != nil {
			continue
		}
		w, ok := views[v.In[0]]
		if !ok {
			w = viewOf(x)
		}
		if w, ok = w.after(rw.typical.Op(v.Op), x.Shape, out.Shape); ok && w.len() == out.Len() {
			views[v], v.Layout = w, w.nearest(out).Layout
		}
	}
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
		rw.each(func(v *graph.Value) {
			for _, rule := range list {
				if rule(rw, v) {
					break
				}
			}
		})
	}
}

// each calls f on the nodes in order. Those that f adds come before the one that it was given.
func (rw *rewriter) each(f func(v *graph.Value)) {
	nodes := rw.Nodes
	rw.Nodes = make([]*graph.Value, 0, len(nodes))
	for _, v := range nodes {
		f(v)
		rw.Nodes = append(rw.Nodes, v)
	}
}

// add makes a node for one reader, or a weight if its inputs are constants. Only a function
// that each has called may use it.
func (rw *rewriter) add(name string, op graph.Op, shape graph.Shape, in ...*graph.Value) *graph.Value {
	varies := !graph.SizesOf(op).Known() || slices.ContainsFunc(in, func(x *graph.Value) bool { return x.Variable })
	v := &graph.Value{Name: name, Op: op, In: in, Shape: shape, Variable: varies, Uses: 1}
	if v.Layout = rw.arrange(v).Out.Layout; !fold(rw, v, op) {
		rw.Nodes = append(rw.Nodes, v)
	}
	return v
}

// permute adds x with its axes in another order.
func (rw *rewriter) permute(x *graph.Value, axes []int) *graph.Value {
	return rw.add(x.Name, graph.Permute{Axes: axes}, reordered(x.Shape, axes), x)
}

// reshape adds x in another shape, unless it has that.
func (rw *rewriter) reshape(x *graph.Value, to graph.Shape) *graph.Value {
	if slices.Equal(x.Shape, to) {
		return x
	}
	return rw.add(x.Name, graph.Reshape{To: to}, to, x)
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

// alongOnly reports whether c is a constant that varies along at most one axis of v.
func alongOnly(c, v *graph.Value, axis int) bool {
	axis -= len(v.Shape) - len(c.Shape)
	return c.Weight != nil && len(c.Shape) <= len(v.Shape) && (c.Weight.Len() == 1 || axis >= 0 && c.Shape[axis].Is(c.Weight.Len()))
}

// within reports whether v is a constant, perhaps expanded, of numbers from lo to hi.
// Reading it counts, since many nodes may ask of one large weight.
func (rw *rewriter) within(v *graph.Value, lo, hi float32) bool {
	if is[graph.Expand](v) {
		v = v.In[0]
	}
	return v.Weight != nil && !slices.ContainsFunc(data(v), func(x float32) bool {
		return !(lo <= x && x <= hi) || !rw.afford(kernel.Cost{Work: kernel.MoveWork})
	})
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

func setPrecision(rw *rewriter, v *graph.Value, op graph.Multiplier) bool {
	if _, attends := op.(graph.Attention); attends && len(rw.byteWeights) > 0 { // 16 bits are exact beside 8
		return become(v, op.In(kernel.Mixed), v.In...)
	}
	return become(v, op.In(rw.Precision), v.In...)
}

// chooseInputLayouts gives each input the layout that its first reader wants.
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
