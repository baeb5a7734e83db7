package plan

import (
	"slices"
	"testing"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/arrays/graph/graphtest"
	"github.com/quern/quern/internal/simd/simdtest"
	"github.com/quern/quern/internal/testing/threadtest"
	"github.com/quern/quern/tensor"
)

// A builder writes a graph with one input, "x", and random weights.
type builder struct{ *graphtest.Builder }

func newBuilder(seed uint64, sample ...int) *builder {
	return &builder{graphtest.New(seed, append([]int{graphtest.Batch}, sample...)...)}
}

func batchOf(n int) Sizes { return Sizes{open: [graph.MaxOpen]int{n}} }

func window(pad int) graph.Window {
	return graph.Window{Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}, Pad: [4]int{pad, pad, pad, pad}}
}

func (b *builder) conv(x string, in, out, size, pad int) string {
	reach := 1.5 / float32(size) / float32(1+in/4)
	return b.Op(graph.Conv{Window: window(pad), Groups: 1}, x, b.Weight(-reach, reach, out, in, size, size), b.Weight(-1, 1, out))
}

func (b *builder) norm(x string, c int) string {
	return b.Op(graph.BatchNorm{Eps: 1e-5}, x, b.Weight(-1, 1, c), b.Weight(-1, 1, c), b.Weight(-1, 1, c), b.Weight(0.5, 2, c))
}

func (b *builder) executor(t *testing.T, threads, bytes int) *Executor {
	t.Helper()
	return NewExecutor(Compile(b.Graph()), threads, bytes, 1e12)
}

func (b *builder) input(sizes ...int) *tensor.Tensor {
	return graphtest.Inputs(b.Graph(), b.Rand, -1, 1, sizes...)[0]
}

func run(t *testing.T, e *Executor, inputs ...*tensor.Tensor) (outputs []*tensor.Tensor) {
	t.Helper()
	sizes, err := e.SizesOf(inputs)
	if err != nil {
		t.Fatal(err)
	}
	shapes, _, err := e.Needs(sizes)
	if err != nil {
		t.Fatal(err)
	}
	for _, shape := range shapes {
		outputs = append(outputs, tensor.New(shape...))
	}
	if err := e.Run(t.Context(), sizes, outputs, inputs); err != nil {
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
	for range 2 { // so that x meets the scripts of other calls
		run(t, e, tensor.New(x.Shape()...))
	}
	before := x.Clone()
	got := run(t, e, x)
	if !simdtest.Identical(x.Clone().Data(), before.Data()) {
		t.Fatalf("input %v was changed", x.Shape())
	}
	wanted, _, err := graphtest.Interpret(b.Graph(), x)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range wanted {
		if !slices.Equal(got[i].Shape(), want.Shape()) {
			t.Fatalf("input %v: %s has shape %v, want %v", x.Shape(), b.Outputs[i], got[i].Shape(), want.Shape())
		}
		if err := simdtest.Compare(got[i].Data(), want.Data(), 1e-4); err != nil {
			t.Fatalf("input %v: %s: %v\nin %v", x.Shape(), b.Outputs[i], err, graphtest.Describe(b.Graph()))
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
	threadtest.Set(t, procs)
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
