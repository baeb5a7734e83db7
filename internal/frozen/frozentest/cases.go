package frozentest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/tensor"
)

// A Case is a graph of one operation.
type Case struct {
	Name  string
	Graph *frozen.Graph
}

// Cases returns at least one case of each operation, which a test of package graph holds it to.
// The tests of gradients, separability, the file format and ONNX all range over this one list.
func Cases() (cases []Case) {
	// A shape that starts with frozen.Batch is an input's, and any other a weight's.
	add := func(op graph.Op, shapes ...[]int) {
		cases = append(cases, Case{fmt.Sprintf("%s-%d", op.Name(), len(cases)), single(op, shapes)})
	}
	image, rows, channels := []int{frozen.Batch, 4, 7, 6}, []int{frozen.Batch, 6}, []int{4}
	for _, name := range graph.Names() {
		op, _ := graph.Decode(name, nil)
		switch op := op.(type) {
		case graph.Unary, graph.Identity:
			add(op, image)
		case graph.Binary:
			add(op, image, []int{4, 1, 6})
		case graph.Reduce:
			add(op, image)
			op.Axes = []int{1, -1}
			add(op, image)
			op.KeepDims = true
			add(op, image)
		case graph.Softmax:
			op.Axis = 1
			add(op, image)
		case graph.AdaptivePool:
			op.Size = [2]int{4, 8}
			add(op, image)
		case graph.Pool:
			for mode := range 8 {
				op.Ceil, op.CountPad = mode&1 != 0, mode&2 != 0
				op.Kernel, op.Window = [2]int{2, 3}, graph.Window{Stride: [2]int{2, 2}, Dilation: [2]int{1, 1}, Pad: [4]int{1, 1, 1, 1}}
				if mode&4 != 0 {
					op.Window = graph.Window{Stride: [2]int{3, 2}, Dilation: [2]int{2, 1}, Pad: [4]int{0, 1, 1, 0}}
				}
				add(op, image)
			}
			op.Kernel, op.Window = [2]int{9, 7}, graph.Window{Stride: [2]int{3, 2}, Dilation: [2]int{1, 1}}
			add(op, image) // in ceil mode, with a kernel larger than the image
		}
	}
	add(graph.Pool{Max: true, Kernel: [2]int{3, 3}, Window: graph.Window{Stride: [2]int{1, 1}, Dilation: [2]int{3, 3}, Pad: [4]int{3, 3, 3, 3}}}, image)
	add(graph.Conv{Groups: 2, Window: graph.Window{Stride: [2]int{2, 1}, Dilation: [2]int{1, 2}, Pad: [4]int{0, 1, 2, 3}}}, image, []int{6, 2, 3, 2}, []int{6})
	add(graph.Linear{}, rows, []int{4, 6}, channels)
	add(graph.Linear{}, image, []int{4, 6}, channels)
	add(graph.Linear{}, image, []int{4, 6})
	add(graph.MatMul{}, image, []int{frozen.Batch, 1, 6, 2})
	add(graph.BatchNorm{Eps: 0.1}, image, channels, channels, channels, channels)
	add(graph.LayerNorm{Eps: 0.1}, image, []int{7, 6}, []int{7, 6})
	add(graph.LRN{Size: 3, Alpha: 0.5, Beta: 0.6, Bias: 2}, image)
	add(graph.InstanceNorm{Eps: 0.1}, image)
	add(graph.UnitLength{Eps: 2}, image)
	add(graph.UnitLength{Floor: 30}, rows)
	add(graph.NewClamp(-1, 2), image)
	add(graph.NewClamp(-math.MaxFloat32, 2), image)
	add(graph.LeakyReLU{Slope: 0.3}, image)
	add(graph.ELU{Alpha: 0.7}, image)
	add(graph.HardSigmoid{Slope: 0.3, Shift: 0.4}, image)
	add(graph.Affine{Scale: 2, Shift: 3}, image)
	add(graph.Affine{Scale: 1, Shift: 3}, image)
	add(graph.Affine{Scale: 2}, image)
	add(graph.Power{Exponent: -1.5}, image)
	add(graph.Reshape{To: []int{-1, 14, 3}}, image)
	add(graph.Permute{Axes: []int{2, 0, 3, 1}}, image)
	add(graph.Slice{Axis: -2, Start: -6, End: math.MaxInt, Step: 2}, image)
	add(graph.Pad{Before: []int{0, 1, 0, 2}, After: []int{0, 0, 3, 1}, Value: 7}, image)
	add(graph.Concat{Axis: -1}, image, image)
	add(graph.Gather{Axis: 1, Indices: []int{3, -4, 3}}, image)
	return cases
}

func single(op graph.Op, shapes [][]int) *frozen.Graph {
	g := &frozen.Graph{Nodes: []frozen.Node{{Op: op, Output: "y"}}, Outputs: []string{"y"}, Weights: map[string]*tensor.Tensor{}}
	for i, shape := range shapes {
		name := fmt.Sprint("x", i)
		if g.Nodes[0].Inputs = append(g.Nodes[0].Inputs, name); shape[0] == frozen.Batch {
			g.Inputs = append(g.Inputs, frozen.Input{Name: name, Shape: shape})
		} else {
			g.Weights[name] = tensor.Uniform(rand.New(rand.NewPCG(3, uint64(i))), 0.5, 2, shape...)
		}
	}
	return g
}

// Inputs returns a batch of numbers that the operation is defined for.
func (c Case) Inputs(batch int) (inputs []*tensor.Tensor) {
	rng, least := rand.New(rand.NewPCG(1, 2)), float32(-4)
	if slices.Contains([]string{"sqrt", "log", "pow", "power"}, c.Graph.Nodes[0].Op.Name()) {
		least = 0.1
	}
	for _, in := range c.Graph.Inputs {
		inputs = append(inputs, tensor.Uniform(rng, least, 4, in.At(batch)...))
	}
	return inputs
}
