package graph

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/internal/parallel"
	"github.com/quern/quern/tensor"
)

// Package autograd's tests hold each operation's value and gradient to PyTorch's.

// scramble sets every attribute of v, mostly to something plausible.
func scramble(rng *rand.Rand, v reflect.Value, rank int) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Tag.Get("json") != "-" {
				scramble(rng, value, rank)
			}
		}
	case reflect.Slice:
		n := []int{rank, rank, rng.IntN(5)}[rng.IntN(3)]
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			scramble(rng, v.Index(i), rank)
		}
	case reflect.Int:
		choices := []int64{0, 1, 1, 1, 1, 2, 2, 3}
		if rng.IntN(12) == 0 {
			choices = []int64{-1, -1, -2, -9, 9, maxReach, MaxLen, math.MaxInt, math.MinInt}
		}
		v.SetInt(choices[rng.IntN(len(choices))])
	case reflect.Float32:
		v.SetFloat([]float64{0, 0.5, 1, 2, -1, math.MaxFloat32}[rng.IntN(6)])
	case reflect.Bool:
		v.SetBool(rng.IntN(2) == 0)
	}
}

// randomTypes returns inputs that often fit together.
func randomTypes(rng *rand.Rand) []Type {
	shape := func() []int {
		s := make([]int, []int{0, 1, 2, 2, 3, 4, 4, 4, 4, 5}[rng.IntN(10)])
		for i := range s {
			s[i] = 1 + rng.IntN(4)
		}
		return s
	}
	x := shape()
	n := min(len(x), 2)
	other := [][]int{x, shape(), shape(), x[n/2 : n], x[len(x)-n/2:]}[rng.IntN(5)]
	types := []Type{NewType(x, Layout(rng.IntN(2)))}
	for range []int{0, 0, 0, 1, 1, 2, 4}[rng.IntN(7)] {
		types = append(types, NewType(other, Layout(rng.IntN(2))))
	}
	return types
}

// TestBindGuardsForward checks that whatever Bind accepts can be run, and has all
// of its result written. Operands are exact slices, so a stray access panics.
func TestBindGuardsForward(t *testing.T) {
	const unwritten = -12345
	rng := rand.New(rand.NewPCG(1, 1))
	rounds := 3000
	if testing.Short() {
		rounds = 150
	}
	var r parallel.Runner
	for _, name := range Names() {
		t.Run(name, func(t *testing.T) {
			if _, err := Bind(registry[name], nil); err == nil {
				t.Error("accepted no inputs")
			}
			for range rounds {
				types := randomTypes(rng)
				v := reflect.New(reflect.TypeOf(registry[name])).Elem()
				v.Set(reflect.ValueOf(registry[name]))
				scramble(rng, v, len(types[0].Shape))
				op := v.Interface().(Op)
				step, err := Bind(op, types)
				if err != nil || step.Out.Len() > 1<<12 {
					continue
				}
				in := make([]Operand, len(types))
				for i, typ := range types {
					in[i] = NewOperand(Type{typ.Shape, step.In[i]}, tensor.Uniform(rng, 1, 2, typ.Len()).Data())
				}
				out := NewOperand(step.Out, tensor.Full(unwritten, step.Out.Len()).Data())
				func() {
					defer func() {
						if p := recover(); p != nil || slices.Contains(out.Data, unwritten) {
							t.Fatalf("%+v on %v: panic %v, result %v", op, types, p, out.Data)
						}
					}()
					op.Forward(&r, in, out)
				}()
			}
		})
	}
}

func TestBindRefusesOversizedValues(t *testing.T) {
	image := Type{Shape: []int{1, 64, 8, 8}}
	far := Window{Stride: [2]int{maxReach, maxReach}, Dilation: [2]int{1, 1}, Pad: [4]int{maxReach, maxReach, maxReach, maxReach}}
	for name, c := range map[string]struct {
		op Op
		in []Type
	}{
		"input":     {Neg, []Type{{Shape: []int{MaxLen, MaxLen, 4}}}},
		"rank":      {Reshape{To: []int{1, 1, 1, 1, 1, 1, 1, 1, -1}}, []Type{image}},
		"broadcast": {Add, []Type{{Shape: []int{MaxLen, 1}}, {Shape: []int{MaxLen}}}},
		"concat":    {Concat{}, slices.Repeat([]Type{{Shape: []int{MaxLen}}}, 17)},
		"padding":   {Conv{Window: far, Groups: 1}, []Type{image, {Shape: []int{1, 64, 1, 1}}}},
	} {
		if step, err := Bind(c.op, c.in); err == nil {
			t.Errorf("%s: accepted, giving shape %v", name, step.Out.Shape)
		}
	}
}

func TestEncoding(t *testing.T) {
	for _, op := range []Op{ReLU, Add, Linear{}, NewClamp(-inf, 6), Reduce{Kind: Max, Axes: []int{1}}, Pool{Max: true, Ceil: true}} {
		attributes, err := Encode(op)
		if got, err2 := Decode(op.Name(), attributes); err != nil || !reflect.DeepEqual(got, op) {
			t.Errorf("%#v came back as %#v: %v, %v", op, got, err, err2)
		}
	}
	for _, op := range []Op{FusedLinear{}, Relayout{}, Affine{Scale: inf}} {
		if _, err := Encode(op); err == nil {
			t.Errorf("%#v was encoded", op)
		}
	}
	for _, c := range [][3]string{
		{"warp", ``, `unknown operation "warp"`},
		{"conv", `{"mode": 1}`, `"mode"`},
		{"relu", `{"slope": 1}`, `"slope"`},
		{"relu", `"exp"`, `relu:`},
		{"sum", `{"Kind": 9}`, `"Kind"`},
	} {
		if _, err := Decode(c[0], []byte(c[1])); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("decoding %s %s gave error %v, want %s", c[0], c[1], err, c[2])
		}
	}
}
