package plan

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/parallel"
	"github.com/quern/quern/internal/simd/simdtest"
	"github.com/quern/quern/tensor"
)

// A builder writes a graph with one input, "x", and random weights.
type builder struct {
	frozen.Graph
	rng *rand.Rand
}

func newBuilder(seed uint64, sample ...int) *builder {
	b := &builder{rng: rand.New(rand.NewPCG(seed, 1))}
	b.Inputs = []frozen.Input{{Name: "x", Shape: slices.Concat([]int{frozen.Batch}, sample)}}
	b.Weights = map[string]*tensor.Tensor{}
	return b
}

func (b *builder) weight(lo, hi float32, shape ...int) string {
	name := fmt.Sprint("w", len(b.Weights))
	b.Weights[name] = tensor.Uniform(b.rng, lo, hi, shape...)
	return name
}

// op adds a node and makes it the output.
func (b *builder) op(op graph.Op, in ...string) string {
	name := fmt.Sprint(op.Name(), len(b.Nodes))
	b.Nodes, b.Outputs = append(b.Nodes, frozen.Node{Op: op, Inputs: in, Output: name}), []string{name}
	return name
}

func window(pad int) graph.Window {
	return graph.Window{Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}, Pad: [4]int{pad, pad, pad, pad}}
}

func (b *builder) conv(x string, in, out, size, pad int) string {
	reach := 1.5 / float32(size) / float32(1+in/4)
	return b.op(graph.Conv{Window: window(pad), Groups: 1}, x, b.weight(-reach, reach, out, in, size, size), b.weight(-1, 1, out))
}

func (b *builder) norm(x string, c int) string {
	return b.op(graph.BatchNorm{Eps: 1e-5}, x, b.weight(-1, 1, c), b.weight(-1, 1, c), b.weight(-1, 1, c), b.weight(0.5, 2, c))
}

func (b *builder) executor(t *testing.T, threads, bytes int) *Executor {
	t.Helper()
	p, err := Compile(&b.Graph)
	if err != nil {
		t.Fatal(err)
	}
	return NewExecutor(p, threads, bytes, 1e12)
}

func (b *builder) input(batch int) *tensor.Tensor {
	return tensor.Uniform(b.rng, -1, 1, b.Inputs[0].At(batch)...)
}

// interpret runs the graph as it is written, with fresh memory for every value.
func (b *builder) interpret(t *testing.T, x *tensor.Tensor) (outputs []*tensor.Tensor) {
	t.Helper()
	var r parallel.Runner
	apply := func(op graph.Op, to graph.Type, in ...graph.Operand) graph.Operand {
		out := graph.NewOperand(to, make([]float32, to.Len()))
		op.Forward(&r, in, out)
		return out
	}
	values := map[string]graph.Operand{"x": graph.OperandOf(x)}
	for name, w := range b.Weights {
		values[name] = graph.OperandOf(w)
	}
	for _, n := range b.Nodes {
		var in []graph.Operand
		var types []graph.Type
		for _, name := range n.Inputs {
			in, types = append(in, values[name]), append(types, values[name].Type())
		}
		step, err := graph.Bind(n.Op, types)
		if err != nil {
			t.Fatal(err)
		}
		for i, to := range step.In {
			in[i] = apply(graph.Relayout{To: to}, graph.NewType(in[i].Shape, to), in[i])
		}
		values[n.Output] = apply(n.Op, step.Out, in...)
	}
	for _, name := range b.Outputs {
		outputs = append(outputs, values[name].Tensor().Contiguous())
	}
	return outputs
}

func run(t *testing.T, e *Executor, inputs ...*tensor.Tensor) (outputs []*tensor.Tensor) {
	t.Helper()
	batch, err := e.BatchOf(inputs)
	if err != nil {
		t.Fatal(err)
	}
	shapes, _, err := e.Needs(batch)
	if err != nil {
		t.Fatal(err)
	}
	for _, shape := range shapes {
		outputs = append(outputs, tensor.New(shape...))
	}
	if err := e.Run(t.Context(), outputs, inputs); err != nil {
		t.Fatal(err)
	}
	return outputs
}

// check compares e with the interpreter at each batch size.
func (b *builder) check(t *testing.T, e *Executor, batches ...int) {
	t.Helper()
	for _, batch := range batches {
		b.compare(t, e, b.input(batch))
	}
}

func (b *builder) compare(t *testing.T, e *Executor, x *tensor.Tensor) {
	t.Helper()
	got := run(t, e, x)
	for i, want := range b.interpret(t, x) {
		if !slices.Equal(got[i].Shape(), want.Shape()) {
			t.Fatalf("input %v: %s has shape %v, want %v", x.Shape(), b.Outputs[i], got[i].Shape(), want.Shape())
		}
		if err := simdtest.Compare(got[i].Data(), want.Data(), 1e-4); err != nil {
			t.Fatalf("input %v: %s: %v\nin %v", x.Shape(), b.Outputs[i], err, b.Nodes)
		}
	}
}

// checkSteps checks the plan's steps, its results, and that threads do not change their bits.
func (b *builder) checkSteps(t *testing.T, want string) {
	t.Helper()
	procs := 5
	if testing.Short() {
		procs = 2 // spinning workers are costly in an emulator
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
	e := b.executor(t, 0, ample)
	if got := stepNames(e); got != want {
		t.Errorf("steps are %q, want %q", got, want)
	}
	b.check(t, e, 1, 2, 5)
	x := b.input(1)
	if !simdtest.Identical(run(t, e, x)[0].Data(), run(t, b.executor(t, 1, ample), x)[0].Data()) {
		t.Error("threads change the result")
	}
}
