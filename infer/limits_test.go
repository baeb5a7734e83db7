package infer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/captest"
	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/frozen/frozentest"
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/vision"
)

func TestEachLimitIsNamed(t *testing.T) {
	file := encode(smallModel())
	for field, limits := range map[string]infer.Limits{
		"Weights": {Weights: 100}, "Nodes": {Nodes: 3}, "Workspace": {Workspace: 100}, "Work": {Work: 1000},
	} {
		m, err := limits.Read(bytes.NewReader(file))
		if err == nil {
			_, err = m.Run(t.Context(), smallInput(1))
		}
		if wantError(t, err, "(infer.Limits."+field+")"); !errors.Is(err, infer.ErrTooLarge) {
			t.Errorf("%v is not ErrTooLarge", err)
		}
	}
	_, err := infer.Limits{Nodes: -1}.Read(bytes.NewReader(file))
	wantError(t, err, "negative")
}

// A sketch is a graph whose input is "x", and whose output is its last node's.
type sketch struct{ frozen.Graph }

func newSketch(sample ...int) *sketch {
	return &sketch{frozen.Graph{
		Inputs: []frozen.Input{{Name: "x", Shape: slices.Concat([]int{infer.Batch}, sample)}}, Weights: map[string]*tensor.Tensor{},
	}}
}

func (s *sketch) weight(shape ...int) string {
	name := fmt.Sprint("w", len(s.Weights))
	s.Weights[name] = tensor.Full(1, shape...)
	return name
}

func (s *sketch) op(op graph.Op, in ...string) string {
	name := fmt.Sprint(len(s.Nodes))
	s.Nodes, s.Outputs = append(s.Nodes, frozen.Node{Op: op, Inputs: in, Output: name}), []string{name}
	return name
}

// grow pads x along each of its axes.
func (s *sketch) grow(x string, by ...int) string {
	return s.op(graph.Pad{Before: make([]int, len(by)), After: by}, x)
}

func (s *sketch) repeat(count int, x string, next func(x string) string) string {
	for range count {
		x = next(x)
	}
	return x
}

func window(stride, pad int) graph.Window {
	return graph.Window{Stride: [2]int{stride, stride}, Dilation: [2]int{1, 1}, Pad: [4]int{pad, pad, pad, pad}}
}

func widePool(side int) graph.Pool {
	return graph.Pool{Max: true, Kernel: [2]int{side, side}, Window: window(1, side-1)}
}

func TestCancellationStopsInsideALongLayer(t *testing.T) {
	s := newSketch(1, 1, 1)
	s.op(widePool(256), "x") // seconds of work
	m, y := must(must(frozen.NewModel(&s.Graph)).(*infer.Model).WithLimits(infer.Limits{Threads: 1})), tensor.New(1, 1, 256, 256)
	// The fuse outlasts the checks between layers.
	err := m.RunInto(&fuse{t.Context(), 3}, []*tensor.Tensor{y}, []*tensor.Tensor{tensor.Full(1, 1, 1, 1, 1)})
	if !errors.Is(err, context.Canceled) || slices.Max(y.Data()) != 0 {
		t.Errorf("the error is %v, and the result has %v", err, slices.Max(y.Data()))
	}
}

// Each file is small and has a valid checksum. It must be refused with the given words,
// or if there are none, run.
func TestCostlyFiles(t *testing.T) {
	const workspace, work, nodes = "Limits.Workspace", "Limits.Work)", "Limits.Nodes"
	sum := graph.Reduce{Kind: graph.Sum}
	for _, c := range []struct {
		name, want string
		build      func(s *sketch)
	}{
		{"value", workspace, func(s *sketch) { s.grow("x", 0, 0, 20000, 20000) }},
		{"largest value", "", func(s *sketch) { s.op(sum, s.grow("x", 0, 0, 14000, 14000)) }},
		{"value and result", workspace, func(s *sketch) { s.grow("x", 0, 0, 14000, 14000) }},
		{"many results", workspace, func(s *sketch) { s.Outputs = slices.Repeat([]string{s.grow("x", 0, 0, 1000, 1000)}, 1000) }},
		{"softmax's scratch", workspace, func(s *sketch) { s.op(sum, s.op(graph.Softmax{Axis: 2}, s.grow("x", 0, 0, 6e7, 1))) }},
		{"padding", workspace, func(s *sketch) { s.op(graph.Conv{Window: window(9000, 9000), Groups: 1}, "x", s.weight(1, 1, 1, 1)) }},
		{"packing at run time", workspace, func(s *sketch) {
			x := s.grow("x", 0, 2e7, 0, 0)
			s.op(graph.Conv{Window: window(1, 0), Groups: 1}, x, s.grow(s.weight(1, 1, 1, 1), 0, 2e7, 0, 0))
		}},
		{"pooling window", work, func(s *sketch) { s.op(widePool(512), "x") }},
		{"pooling of a constant", work, func(s *sketch) { s.op(widePool(512), s.weight(1, 1, 1, 1)) }},
		{"convolution", work, func(s *sketch) {
			s.op(graph.Conv{Window: window(1, 500), Groups: 1}, s.grow("x", 0, 0, 300, 300), s.grow(s.weight(1, 1, 1, 1), 0, 0, 999, 999))
		}},
		{"products of constants", work, func(s *sketch) {
			w := s.grow(s.weight(1, 1), 2000, 2000)
			s.repeat(1000, w, func(x string) string { return s.op(graph.MatMul{}, x, w) })
		}},
		{"many passes", work, func(s *sketch) {
			s.repeat(5000, s.grow("x", 0, 0, 3000, 3000), func(x string) string { return s.op(graph.Tanh, x) })
		}},
		{"many rescalings", "", func(s *sketch) {
			wide := s.op(graph.Linear{}, "x", s.grow(s.weight(1, 1), 1<<14, 0))
			s.repeat(8000, wide, func(x string) string { return s.op(graph.Affine{Scale: 1}, x) })
		}},
		{"one weight packed many times", "", func(s *sketch) {
			w := s.weight(8, 8, 3, 3)
			s.repeat(8000, s.grow("x", 0, 7, 11, 11), func(x string) string { return s.op(graph.Conv{Window: window(1, 1), Groups: 1}, x, w) })
		}},
		{"wide graph", "", func(s *sketch) {
			var parts []string
			for range 1<<15 - 1 {
				parts = append(parts, s.op(graph.Neg, "x"))
			}
			s.op(graph.Concat{Axis: 1}, parts...)
		}},
		{"long graph", nodes, func(s *sketch) { s.repeat(1<<15+1, "x", func(x string) string { return s.op(graph.Neg, x) }) }},
		{"many connections", nodes, func(s *sketch) { s.op(graph.Concat{}, slices.Repeat([]string{"x"}, 1e6)...) }},
		{"long attribute", "permute: [9", func(s *sketch) {
			s.op(graph.Permute{Axes: slices.Concat(slices.Repeat([]int{9}, 5e5), make([]int, 5e5))}, "x")
		}},
		{"long header", "Limits.Weights", func(s *sketch) { s.Classes = []string{strings.Repeat("a", 17<<20)} }},
		{"image", workspace, func(s *sketch) {
			s.Inputs[0].Shape, s.Preprocess = []int{infer.Batch, 3, 8192, 8192}, &vision.Preprocess{Channels: 3, Height: 8192, Width: 8192}
			s.op(graph.Reduce{Kind: graph.Sum, Axes: []int{2, 3}}, "x")
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			captest.Run(t, func(dir string) {
				s, file := newSketch(1, 1, 1), new(bytes.Buffer)
				c.build(s)
				if err := errors.Join(s.Write(file), os.WriteFile(filepath.Join(dir, "m"), file.Bytes(), 0o600)); err != nil {
					t.Fatal(err)
				}
			}, func(dir string) {
				m, err := infer.Load(filepath.Join(dir, "m"))
				if err == nil && m.Preprocess() != nil {
					_, err = m.Predict(t.Context(), image.NewGray(image.Rect(0, 0, 1, 1)))
				} else if err == nil {
					_, err = m.Run(t.Context(), tensor.New(1, 1, 1, 1))
				}
				if frozentest.Refused(t, err) != (c.want != "") || err != nil && !strings.Contains(err.Error(), c.want) {
					t.Errorf("got error %v, want %q", err, c.want)
				}
			})
		})
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func TestEndlessStream(t *testing.T) {
	_, err := infer.Read(io.MultiReader(bytes.NewReader(encode(smallModel())), zeros{}))
	wantError(t, err, "goes on after")
}
