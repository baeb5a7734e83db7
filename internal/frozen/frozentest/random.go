// Package frozentest makes random graphs, sound and unsound, and checks what loading
// and running make of them. It draws on every registered operation, so a new one is
// covered as soon as it exists. It also lists a known good use of each.
package frozentest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/strided"
	"github.com/quern/quern/tensor"
)

// Dice draws operations and shapes that often fit together.
type Dice struct {
	*rand.Rand
	Sizes []int // of axes
	Wild  int   // one attribute in so many is extreme, or none if it is 0
}

func pick[T any](d Dice, from ...T) T { return from[d.IntN(len(from))] }

func (d Dice) size() int { return pick(d, d.Sizes...) }

// Shape returns any shape, most often an image's.
func (d Dice) Shape() []int {
	shape := make([]int, pick(d, 0, 1, 2, 2, 3, 4, 4, 4, 4, 4, 5))
	for i := range shape {
		shape[i] = d.size()
	}
	return shape
}

// Operands returns x, and the shapes of further inputs that some operation would take with it.
func (d Dice) Operands(x []int) [][]int {
	if len(x) < 2 {
		return pick(d, [][]int{x}, [][]int{x, x}, [][]int{x, d.Shape()})
	}
	c, last, out, side := x[1], x[len(x)-1], d.size(), pick(d, 1, 1, 2, 3, 3, 3)
	channels, tail, stretched := x[1:2], x[1+d.IntN(len(x)-1):], slices.Clone(x)
	for range 1 + d.IntN(len(x)) {
		stretched[0], stretched[d.IntN(len(x))] = 1, 1
	}
	filter := pick(d, []int{out, c, side, side}, []int{c, c, side, side}, []int{c, 1, side, 3}, []int{2 * out, max(c/2, 1), 1, side})
	return append([][]int{x}, pick(d, nil, nil, nil,
		[][]int{x}, [][]int{stretched}, [][]int{d.Shape()}, [][]int{tail}, [][]int{tail, tail},
		[][]int{filter}, [][]int{filter, filter[:1]}, [][]int{{out, last}, {out}}, [][]int{{last, out}},
		[][]int{channels, channels, channels, channels})...)
}

// Op returns the named operation with attributes that may suit an input of shape x.
func (d Dice) Op(name string, x []int) graph.Op {
	op, _ := graph.Decode(name, nil)
	v := reflect.New(reflect.TypeOf(op)).Elem()
	v.Set(reflect.ValueOf(op))
	d.scramble(v, x, d.IntN(2) == 0)
	return v.Interface().(graph.Op)
}

// scramble sets every attribute in v. Plain ones are small and alike, as the fast paths need.
func (d Dice) scramble(v reflect.Value, x []int, plain bool) {
	wild := d.Wild > 0 && d.IntN(d.Wild) == 0
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Tag.Get("json") != "-" {
				d.scramble(value, x, plain)
			}
		}
	case reflect.Slice:
		sample := slices.Clone(x[min(len(x), 1):])
		d.Shuffle(len(sample), func(i, j int) { sample[i], sample[j] = sample[j], sample[i] })
		list := pick(d, d.Perm(len(x)), append([]int{-1}, sample...), []int{-1, strided.Len(sample)}, make([]int, len(x)), make([]int, d.IntN(4)))
		if v.Set(reflect.ValueOf(list)); wild || !slices.ContainsFunc(list, func(n int) bool { return n != 0 }) {
			for i := d.IntN(3); i < v.Len(); i++ {
				d.scramble(v.Index(i), x, false)
			}
		}
	case reflect.Array:
		for i, all := 0, pick[int64](d, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3, 7, 200); i < v.Len(); i++ {
			if v.Index(i).SetInt(all); !plain || wild {
				d.scramble(v.Index(i), x, false)
			}
		}
	case reflect.Int:
		n := pick(d, 0, 0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, -1, d.size())
		if wild {
			n = pick(d, -1, -2, -9, 9, 255, 4096, 1<<14, 1<<14+1, 1<<16, graph.MaxLen, math.MaxInt, math.MinInt)
		} else if plain && len(x) > 1 {
			n = pick(d, 1, 1, x[1])
		}
		v.SetInt(int64(n))
	case reflect.Float32:
		if v.SetFloat(pick(d, 0, 0.5, 1, 2, -1, 1.0/6)); wild {
			v.SetFloat(pick(d, math.MaxFloat32, -math.MaxFloat32, 1e-40, 1<<30))
		}
	case reflect.Bool:
		v.SetBool(d.IntN(2) == 0)
	}
}

// Graph returns the graph that a recipe stands for. Four bytes make the input, and each
// further four a node, so a fuzzer's small changes make small ones. Most are sound.
func Graph(recipe []byte) *frozen.Graph {
	const mostNodes = 12
	b := builder{Graph: &frozen.Graph{Weights: map[string]*tensor.Tensor{}}, shapes: map[string][2][]int{}}
	for step := range slices.Chunk(recipe[:min(len(recipe)&^3, 4+4*mostNodes)], 4) {
		seed := uint64(step[1])<<16 | uint64(step[2])<<8 | uint64(step[3])
		b.Dice = Dice{Rand: rand.New(rand.NewPCG(seed, 0)), Sizes: []int{1, 1, 2, 3, 4, 5, 8, 9, 16, 17, 33}}
		if b.Inputs == nil || step[0] == 255 {
			b.input()
			continue
		}
		if step[1]%4 == 0 {
			b.Wild = 6
		}
		names := append(graph.Names(), "conv", "conv", "conv", "conv", "avg_pool", "max_pool", "add", "add", "mul", "relu", "batch_norm", "reshape")
		b.node(names[int(step[0])%len(names)], step[1]%32 == 0)
	}
	return b.Graph
}

type builder struct {
	*frozen.Graph
	Dice
	values []string
	shapes map[string][2][]int // at the Probes
}

func (b *builder) define(kind string, shapes [2][]int) string {
	name := fmt.Sprint(kind, len(b.shapes))
	b.shapes[name] = shapes
	return name
}

func (b *builder) input() {
	in := frozen.Input{Shape: b.Shape()}
	for strided.Len(in.Shape) > 1<<16 {
		in.Shape = b.Shape()
	}
	if axis := pick(b.Dice, 0, 0, 0, 0, 0, 1, 3, 9); axis < len(in.Shape) {
		in.Shape[axis] = frozen.Batch
	}
	in.Name = b.define("x", [2][]int{in.At(frozen.Probes[0]), in.At(frozen.Probes[1])})
	b.Inputs, b.values, b.Outputs = append(b.Inputs, in), append(b.values, in.Name), append(b.Outputs, in.Name)
}

// recent returns a value, most often the last.
func (b *builder) recent() string {
	return b.values[len(b.values)-1-min(b.IntN(len(b.values)), pick(b.Dice, 0, 0, 0, 1, 2, 9))]
}

// node adds an operation, if it finds a sound way to. A spoilt one is then changed at random.
func (b *builder) node(name string, spoilt bool) {
	for range 100 {
		x := b.recent()
		n := frozen.Node{Op: b.Op(name, b.shapes[x][0]), Inputs: []string{x}}
		in := [][2][]int{b.shapes[x]}
		for _, shape := range b.Operands(in[0][0])[1:] {
			if y := b.recent(); slices.Equal(b.shapes[y][0], shape) || b.IntN(8) == 0 {
				n.Inputs, in = append(n.Inputs, y), append(in, b.shapes[y])
			} else {
				n.Inputs, in = append(n.Inputs, ""), append(in, [2][]int{shape, shape})
			}
		}
		out, ok := bind(n.Op, in)
		if !ok {
			continue
		}
		for i, shapes := range in {
			if n.Inputs[i] == "" {
				n.Inputs[i] = b.weight(shapes, name == "batch_norm")
			}
		}
		n.Output = b.define(name, out)
		if spoilt && b.IntN(4) == 0 {
			n.Inputs[b.IntN(len(in))] = pick(b.Dice, n.Output, b.recent(), "")
		} else if spoilt {
			n.Op = b.Op(name, in[0][0])
		}
		if b.IntN(6) > 0 {
			b.Outputs = b.Outputs[:len(b.Outputs)-1]
		}
		b.Nodes, b.values, b.Outputs = append(b.Nodes, n), append(b.values, n.Output), append(b.Outputs, n.Output)
		return
	}
}

func (b *builder) weight(shapes [2][]int, positive bool) string {
	name, shape := b.define("w", shapes), shapes[0]
	hi := float32(2 / math.Sqrt(float64(strided.Len(shape[min(len(shape), 1):]))))
	lo := -hi
	if positive {
		lo = hi / 4
	}
	b.Weights[name] = tensor.Uniform(b.Rand, lo, hi, shape...)
	if b.IntN(8) == 0 {
		b.values = append(b.values, name) // so that there are constants to fold
	}
	return name
}

// bind returns op's result, if op is sound at both batch sizes and its inputs are small.
func bind(op graph.Op, in [][2][]int) (out [2][]int, ok bool) {
	for probe := range out {
		types := make([]graph.Type, len(in))
		for i, shapes := range in {
			if types[i].Shape = shapes[probe]; strided.Check(shapes[probe], 1<<18) != nil {
				return out, false
			}
		}
		step, err := graph.Bind(op, types)
		if err != nil {
			return out, false
		}
		out[probe] = step.Out.Shape
	}
	return out, true
}
