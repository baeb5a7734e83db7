package autograd

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/internal/simd/simdtest"
	"github.com/quern/quern/tensor"
)

type array struct {
	Shape []int
	Data  []float32
}

func (a array) tensor() *tensor.Tensor { return tensor.From(slices.Clone(a.Data), a.Shape...) }

type golden struct {
	In, Grads []array
	Out       array
}

var goldens = sync.OnceValues(func() (all map[string]golden, err error) {
	f, err := os.Open("testdata/golden.json.gz")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	z, err := gzip.NewReader(f)
	if err != nil {
		return nil, err
	}
	err = json.NewDecoder(z).Decode(&all)
	return all, err
})

func eachCase(t *testing.T, test func(t *testing.T, name string, f function, g golden)) {
	all, err := goldens()
	if err != nil || len(all) != len(cases) {
		t.Fatalf("%d golden cases for %d here: %v", len(all), len(cases), err)
	}
	for name, f := range cases {
		t.Run(name, func(t *testing.T) { test(t, name, f, all[name]) })
	}
}

// tolerance is the largest error allowed, as a share of the largest element.
func tolerance(name string) float64 {
	if name == "batch norm offset" {
		return 1e-3 // float32 holds a mean of 1e4 to 5e-4, and the deviation is 1
	}
	return 1e-5
}

func agree(t *testing.T, what string, got, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	if !slices.Equal(got.Shape(), want.Shape()) {
		t.Fatalf("%s has shape %v, want %v", what, got.Shape(), want.Shape())
	}
	var worst, largest float64
	for i, x := range got.Contiguous().Data() {
		y := float64(want.Data()[i])
		worst, largest = max(worst, math.Abs(float64(x)-y)), max(largest, math.Abs(y))
	}
	if !(worst <= tolerance*largest) {
		t.Fatalf("%s is off by %g of %g:\n%v\nwant\n%v", what, worst, largest, got, want)
	}
}

// project returns the loss whose gradient at y is golden.py's cotangent.
func project(y Value) Value {
	weights := tensor.New(y.Shape()...)
	for i := range weights.Data() {
		weights.Data()[i] = float32(math.Cos(float64(i + 1)))
	}
	return y.Mul(y.Tape().Input(weights)).Sum()
}

// spoil resets a tape, and makes any read of recycled memory show as NaN.
func spoil(tape *Tape) {
	tape.Reset()
	for _, b := range tape.pool.all {
		simd.Fill(b.data, float32(math.NaN()))
	}
}

// TestGolden runs each case with its inputs as parameters, and as channels-last
// results of other operations. Each way it takes all gradients, then adds to them,
// and then takes each alone.
func TestGolden(t *testing.T) {
	eachCase(t, func(t *testing.T, name string, f function, g golden) {
		tape := NewTape()
		params := make([]*Param, len(g.In))
		for i, x := range g.In {
			params[i] = NewParam(x.tensor())
		}
		for _, inner := range []bool{false, true} {
			step := func(times float32, only int) {
				spoil(tape)
				in := make(values, len(params))
				for i, p := range params {
					if p.Frozen = only >= 0 && only != i; times == 1 {
						p.ZeroGrad()
					}
					if in[i] = tape.Param(p); inner {
						in[i] = apply(graph.Relayout{To: graph.ChannelsLast}, in[i])
					}
				}
				y := f(in)
				how := fmt.Sprintf(" (inner %v, pass %v, only %d)", inner, times, only)
				agree(t, "the value"+how, y.Tensor(), g.Out.tensor(), tolerance(name))
				tape.Backward(project(y))
				for i, p := range params {
					agree(t, "an input"+how, p.Value, g.In[i].tensor(), 0)
					if !p.Frozen {
						agree(t, fmt.Sprint("gradient ", i, how), p.Grad, g.Grads[i].tensor().Scale(times), tolerance(name))
					} else if p.Grad != nil {
						t.Errorf("frozen input %d has a gradient", i)
					}
				}
			}
			step(1, -1)
			step(2, -1)
			for i := 0; len(params) > 1 && i < len(params); i++ {
				step(1, i)
			}
		}
		spoil(tape)
		tape.NoGrad = true
		var in values
		for _, p := range params {
			in = append(in, tape.Param(p))
		}
		agree(t, "the value under NoGrad", f(in).Tensor(), g.Out.tensor(), tolerance(name))
	})
}

// TestGoldenFrozen traces each case, passes its operations through JSON, and runs
// them as a planner would: in place where allowed, and without allocating.
func TestGoldenFrozen(t *testing.T) {
	eachCase(t, func(t *testing.T, name string, f function, g golden) {
		var shapes []graph.Shape
		for _, x := range g.In {
			shapes = append(shapes, graph.ShapeOf(x.tensor().Shape()...))
		}
		trace, err := Trace(func(x values) values { return values{f(x)} }, shapes...)
		trainingOnly := slices.ContainsFunc([]string{"batch norm", "conv norm", "residual", "cross entropy", "own"},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) }) && !strings.HasSuffix(name, "evaluation")
		if trainingOnly != (err != nil) {
			t.Fatalf("Trace gave error %v", err)
		} else if trainingOnly {
			return
		}
		var r parallel.Runner
		results := map[*graph.Value]graph.Operand{}
		for i, x := range trace.Inputs {
			results[x] = graph.OperandOf(g.In[i].tensor())
		}
		for _, n := range trace.Nodes {
			if n.Op == nil {
				results[n] = graph.OperandOf(n.Weight)
				continue
			}
			var in []graph.Operand
			for _, at := range n.In {
				in = append(in, results[at])
			}
			results[n] = runFrozen(t, &r, graph.Settle(n.Op, graph.Shapes(n.In)), in)
		}
		agree(t, "the value", results[trace.Outputs[0]].Tensor(), g.Out.tensor(), tolerance(name))
	})
}

func runFrozen(t *testing.T, r *parallel.Runner, op graph.Op, in []graph.Operand) graph.Operand {
	attributes, err := graph.Encode(op)
	if err != nil {
		t.Fatal(err)
	}
	if op, err = graph.Decode(op.Name(), attributes); err != nil {
		t.Fatal(err)
	}
	var types []graph.Type
	for _, x := range in {
		types = append(types, x.Type())
	}
	step, err := graph.Bind(op, types)
	if err != nil {
		t.Fatal(err)
	}
	for i, x := range in {
		in[i] = graph.NewOperand(graph.Type{Shape: x.Shape, Layout: step.In[i]}, make([]float32, len(x.Data)))
		graph.Relayout{}.Forward(r, []graph.Operand{x}, in[i])
	}
	out := graph.NewOperand(step.Out, make([]float32, step.Out.Len()))
	if n := simdtest.Allocs(func() { op.Forward(r, in, out) }); n > 0 {
		t.Errorf("%s allocates %v times", op.Name(), n)
	}
	if step.InPlace && slices.Equal(in[0].Shape, out.Shape) {
		op.Forward(r, in, in[0])
	} else if !step.View {
		return out
	}
	if !slices.Equal(in[0].Data, out.Data) {
		t.Errorf("%s differs in its input's memory", op.Name())
	}
	return out
}
