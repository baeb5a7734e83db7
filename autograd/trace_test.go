package autograd

import (
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/tensor"
)

func TestTrace(t *testing.T) {
	w := NewParam(tensor.New(3, 3, 3, 3))
	trace, err := Trace(func(x values) values {
		tape := x[0].Tape()
		tape.Param(w).Sum().Item() // a constant may be read
		y := ConvNorm(x[0], tape.Param(w), same, 1, norm(3, none, none, false), skip(x[0]))
		return values{y.Named("block").Detach().Flatten()}
	}, graph.ShapeOf(2, 3, 4, 4))
	if err != nil {
		t.Fatal(err)
	}
	var ops []string
	weights := 0
	for _, n := range trace.Nodes {
		if n.Op != nil && n.Variable {
			ops = append(ops, n.Op.Name())
		}
		if n.Weight == w.Value {
			weights++
		}
	}
	if want := []string{"conv", "batch_norm", "add", "relu", "reshape"}; !slices.Equal(ops, want) || weights != 1 {
		t.Errorf("traced %v with %d copies of the weight, want %v with one", ops, weights, want)
	}
	if out := trace.Outputs[0]; !slices.Equal(out.Shape.Ints(), []int{2, 48}) || out.In[0].Name != "block" {
		t.Errorf("the output is %+v, after %+v", out, out.In[0])
	}
}

func TestTraceRefuses(t *testing.T) {
	for want, f := range map[string]func(x Value) Value{
		"reads the result of max": func(x Value) Value { return x.Scale(x.Max().Item()) },
		"numbers in its input":    func(x Value) Value { return x.Tape().Input(x.Tensor()) },
		`"product"`:               func(x Value) Value { return product.Apply(x, x) },
		"dropout":                 func(x Value) Value { return Dropout(x, 0.5) },
		"random numbers":          func(x Value) Value { return x.Scale(x.Tape().Rand().Float32()) },
		"batch_norm":              func(x Value) Value { return BatchNorm(x, norm(3, none, none, true), plain) },
		"not on its input's tape": func(Value) Value { return NewTape().Input(tensor.New(1)) },
	} {
		_, err := Trace(func(x values) values { return values{f(x[0])} }, graph.ShapeOf(2, 3))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}
