// Package graphtest builds graphs, by hand and at random, sound and unsound, and checks what
// running them gives. It draws on every registered operation, so a new one is covered as
// soon as it exists. It also lists a known good use of each.
package graphtest

import (
	"fmt"
	"math/rand/v2"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/tensor"
)

// These stand for open sizes in the shape of a Builder's input.
const (
	Batch = -1 - iota
	Height
	Width
)

var open = graph.Shape{graph.Batch, graph.Open("height"), graph.Open("width")}

// A Builder writes a graph, whose values it calls by name.
type Builder struct {
	Rand    *rand.Rand // of the weights
	Outputs []string   // the last node, unless they are set after it
	graph   graph.Graph
	values  map[string]*graph.Value
}

// New starts a graph with an input "x" of that shape.
func New(seed uint64, shape ...int) *Builder {
	b := &Builder{Rand: rand.New(rand.NewPCG(seed, 1)), values: map[string]*graph.Value{}}
	b.Outputs = []string{b.Input(shape...)}
	return b
}

func (b *Builder) define(kind string, v *graph.Value) string {
	if v.Name = fmt.Sprint(kind, len(b.values)); len(b.values) == 0 {
		v.Name = "x"
	}
	b.values[v.Name] = v
	return v.Name
}

// Input adds an input.
func (b *Builder) Input(shape ...int) string {
	v := graph.NewInput("", graph.ShapeOf(shape...))
	for i, n := range shape {
		if n < 0 {
			v.Shape[i] = open[-1-n]
		}
	}
	b.graph.Inputs = append(b.graph.Inputs, v)
	return b.define("x", v)
}

// Weight adds a weight of random numbers from lo to hi.
func (b *Builder) Weight(lo, hi float32, shape ...int) string {
	return b.define("w", graph.NewWeight("", tensor.Uniform(b.Rand, lo, hi, shape...)))
}

// Constant adds a weight.
func (b *Builder) Constant(w *tensor.Tensor) string { return b.define("w", graph.NewWeight("", w)) }

// Op adds a node and makes it the output. An unsound one is good only for writing to a file.
func (b *Builder) Op(op graph.Op, in ...string) string {
	v, err := graph.Apply(op, b.named(in)...)
	if err != nil {
		v = &graph.Value{Op: op, In: b.named(in)}
	}
	b.graph.Nodes, b.Outputs = append(b.graph.Nodes, v), []string{b.define(op.Name(), v)}
	return v.Name
}

func (b *Builder) named(names []string) (values []*graph.Value) {
	for _, name := range names {
		if b.values[name] == nil {
			values = append(values, &graph.Value{Name: name})
		} else {
			values = append(values, b.values[name])
		}
	}
	return values
}

// Graph returns what has been built.
func (b *Builder) Graph() *graph.Graph {
	b.graph.Outputs = b.named(b.Outputs)
	return &b.graph
}

// Shapes returns those of g's inputs, given its open sizes in order. The last serves for any more.
func Shapes(g *graph.Graph, sizes ...int) (shapes [][]int) {
	b := graph.Binding{}
	for i, size := range g.Open() {
		b[size] = graph.Fixed(sizes[min(i, len(sizes)-1)])
	}
	for _, in := range g.Inputs {
		shapes = append(shapes, b.Shape(in.Shape).Ints())
	}
	return shapes
}

// Inputs returns random numbers from lo to hi, in those [Shapes].
func Inputs(g *graph.Graph, rng *rand.Rand, lo, hi float32, sizes ...int) (inputs []*tensor.Tensor) {
	for _, shape := range Shapes(g, sizes...) {
		inputs = append(inputs, tensor.Uniform(rng, lo, hi, shape...))
	}
	return inputs
}
