package graph

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// Package autograd's tests hold each operation's value and gradient to PyTorch's.

func TestBindRefusesOversizedValues(t *testing.T) {
	image := Type{Shape: []int{1, 64, 8, 8}}
	far := Window{Stride: [2]int{maxReach, maxReach}, Dilation: [2]int{1, 1}, Pad: [4]int{maxReach, maxReach, maxReach, maxReach}}
	for name, c := range map[string]struct {
		op Op
		in []Type
	}{
		"input":     {Neg, []Type{{Shape: []int{MaxLen, MaxLen, 4}}}},
		"rank":      {Reshape{To: ShapeOf(1, 1, 1, 1, 1, 1, 1, 1, -1)}, []Type{image}},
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
	for _, op := range []Op{Linear{Epilogue: Epilogue{Add: true}}, Relayout{}, Affine{Scale: inf}} {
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
