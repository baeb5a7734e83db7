package frozentest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/parallel"
	"github.com/quern/quern/internal/strided"
	"github.com/quern/quern/tensor"
)

// Limits are small enough for anything within them to be quick.
var Limits = infer.Limits{Weights: 1 << 23, Workspace: 1 << 22, Work: 1 << 25}

// Refused reports whether there is an error, and fails the test unless it is a proper
// refusal: one short line of text, and not a recovered panic.
func Refused(t *testing.T, err error) bool {
	t.Helper()
	if err == nil {
		return false
	}
	if text := err.Error(); strings.Contains(text, "internal error: ") || strings.ContainsFunc(text, unicode.IsControl) || len(text) > 1<<15 {
		t.Fatalf("the error is %.1000q", text)
	}
	return true
}

// Run runs m at a few batch sizes. It must be [Refused], or give what its graph gives
// with no planning. Run reports whether it could compare the values of any result.
func Run(t *testing.T, m *infer.Model) (compared bool) {
	t.Helper()
	g, rng := frozen.GraphOf(m), rand.New(rand.NewPCG(1, 1))
	for _, batch := range []int{1, 3, 6} {
		var inputs []*tensor.Tensor
		for _, in := range g.Inputs {
			if strided.Check(in.At(batch), 1<<16/len(g.Inputs)) != nil {
				return compared
			}
			inputs = append(inputs, tensor.Uniform(rng, -1, 1, in.At(batch)...))
		}
		got, err := m.Run(t.Context(), inputs...)
		if Refused(t, err) {
			continue
		}
		want, scale := interpret(g, inputs)
		for i, y := range want {
			if !slices.Equal(got[i].Shape(), y.Shape()) {
				t.Fatalf("batch %d: %q has shape %v, want %v, in\n%s", batch, g.Outputs[i], got[i].Shape(), y.Shape(), describe(g))
			}
			if !(scale < 100) {
				continue
			}
			compared = true
			for k, v := range got[i].Data() {
				if w := y.Data()[k]; !(math.Abs(float64(v-w)) <= 1e-3*scale) {
					t.Fatalf("batch %d: element %d of %q is %g, want %g, in\n%s", batch, k, g.Outputs[i], v, w, describe(g))
				}
			}
		}
	}
	return compared
}

func describe(g *frozen.Graph) string {
	types, _ := g.Types(frozen.Probes[0])
	var text strings.Builder
	fmt.Fprintln(&text, g.Inputs)
	for _, n := range g.Nodes {
		fmt.Fprintf(&text, "%s %v = %s%+v%v\n", n.Output, types[n.Output].Shape, n.Op.Name(), n.Op, n.Inputs)
	}
	return text.String()
}

// amplifiers are the operations that can turn a rounding error into any error.
var amplifiers = []string{"div", "pow", "power", "log", "sqrt", "layer_norm", "instance_norm", "unit_length", "lrn"}

// interpret runs g as it is written, with fresh memory for every value. It returns nothing
// if g is unsound or slow at this batch size. scale is what rounding errors are relative
// to: the largest value on the way, or infinity if they can grow without bound.
func interpret(g *frozen.Graph, inputs []*tensor.Tensor) (outputs []*tensor.Tensor, scale float64) {
	var r parallel.Runner
	apply := func(op graph.Op, to graph.Type, in ...graph.Operand) graph.Operand {
		out := graph.NewOperand(to, make([]float32, to.Len()))
		op.Forward(&r, in, out)
		return out
	}
	g, scale = g.Cut(g.Outputs...), 1
	values := map[string]graph.Operand{}
	for i, in := range g.Inputs {
		values[in.Name] = graph.OperandOf(inputs[i])
	}
	for name, w := range g.Weights {
		values[name] = graph.OperandOf(w)
	}
	computed := map[string]bool{}
	for _, n := range g.Nodes {
		var in []graph.Operand
		var types []graph.Type
		for _, name := range n.Inputs {
			in, types = append(in, values[name]), append(types, values[name].Type())
			if computed[name] && slices.Contains(amplifiers, n.Op.Name()) {
				scale = math.Inf(1)
			}
		}
		step, err := graph.Bind(n.Op, types)
		if err != nil || graph.Cost(n.Op, types, step.Out).Work > 1<<28 {
			return nil, 0
		}
		for i, to := range step.In {
			in[i] = apply(graph.Relayout{To: to}, graph.NewType(in[i].Shape, to), in[i])
		}
		values[n.Output], computed[n.Output] = apply(n.Op, step.Out, in...), true
	}
	for _, v := range values {
		scale = max(scale, float64(slices.Max(v.Data)), -float64(slices.Min(v.Data)))
	}
	for _, name := range g.Outputs {
		outputs = append(outputs, values[name].Tensor().Contiguous())
	}
	return outputs, scale
}
