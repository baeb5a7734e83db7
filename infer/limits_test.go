package infer_test

import (
	"bytes"
	"context"
	"errors"
	"image"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/arrays/graph/graphtest"
	"github.com/quern/quern/internal/testing/captest"
	"github.com/quern/quern/internal/work/frozen"
	"github.com/quern/quern/internal/work/meta"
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
type sketch struct {
	*graphtest.Builder
	meta.Description
}

func newSketch(sample ...int) *sketch {
	return &sketch{Builder: graphtest.New(1, append([]int{infer.Batch}, sample...)...)}
}

func (s *sketch) model() *frozen.Model {
	return &frozen.Model{Graph: s.Graph(), Description: s.Description}
}

func (s *sketch) weight(shape ...int) string { return s.Weight(1, 1, shape...) }

// grow pads x along each of its axes.
func (s *sketch) grow(x string, by ...int) string {
	return s.Op(graph.Pad{Before: make(graph.Shape, len(by)), After: graph.ShapeOf(by...)}, x)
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
	s.Op(widePool(256), "x") // seconds of work
	m, y := must(infer.Limits{Threads: 1}.Compile(s.model())), tensor.New(1, 1, 256, 256)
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
		{"largest value", "", func(s *sketch) { s.Op(sum, s.grow("x", 0, 0, 14000, 14000)) }},
		{"value and result", workspace, func(s *sketch) { s.grow("x", 0, 0, 14000, 14000) }},
		{"many results", workspace, func(s *sketch) { s.Outputs = slices.Repeat([]string{s.grow("x", 0, 0, 1000, 1000)}, 1000) }},
		{"softmax's scratch", workspace, func(s *sketch) { s.Op(sum, s.Op(graph.Softmax{Axis: 2}, s.grow("x", 0, 0, 6e7, 1))) }},
		{"padding", workspace, func(s *sketch) { s.Op(graph.Conv{Window: window(9000, 9000), Groups: 1}, "x", s.weight(1, 1, 1, 1)) }},
		{"packing at run time", workspace, func(s *sketch) {
			x := s.grow("x", 0, 2e7, 0, 0)
			s.Op(graph.Conv{Window: window(1, 0), Groups: 1}, x, s.grow(s.weight(1, 1, 1, 1), 0, 2e7, 0, 0))
		}},
		{"pooling window", work, func(s *sketch) { s.Op(widePool(512), "x") }},
		{"pooling of a constant", work, func(s *sketch) { s.Op(widePool(512), s.weight(1, 1, 1, 1)) }},
		{"convolution", work, func(s *sketch) {
			s.Op(graph.Conv{Window: window(1, 500), Groups: 1}, s.grow("x", 0, 0, 300, 300), s.grow(s.weight(1, 1, 1, 1), 0, 0, 999, 999))
		}},
		{"products of constants", work, func(s *sketch) {
			w := s.grow(s.weight(1, 1), 2000, 2000)
			s.repeat(1000, w, func(x string) string { return s.Op(graph.MatMul{}, x, w) })
		}},
		{"many passes", work, func(s *sketch) {
			s.repeat(5000, s.grow("x", 0, 0, 3000, 3000), func(x string) string { return s.Op(graph.Tanh, x) })
		}},
		{"many rescalings", "", func(s *sketch) {
			wide := s.Op(graph.Linear{}, "x", s.grow(s.weight(1, 1), 1<<14, 0))
			s.repeat(8000, wide, func(x string) string { return s.Op(graph.Affine{Scale: 1}, x) })
		}},
		{"one weight packed many times", "", func(s *sketch) {
			w := s.weight(8, 8, 3, 3)
			s.repeat(8000, s.grow("x", 0, 7, 11, 11), func(x string) string { return s.Op(graph.Conv{Window: window(1, 1), Groups: 1}, x, w) })
		}},
		{"wide graph", "", func(s *sketch) {
			var parts []string
			for range 1<<15 - 1 {
				parts = append(parts, s.Op(graph.Neg, "x"))
			}
			s.Op(graph.Concat{Axis: 1}, parts...)
		}},
		{"long chain of open sizes", "", func(s *sketch) {
			s.repeat(1<<13, "x", func(x string) string {
				half := s.Op(graph.Slice{End: graph.Batch.Mul(graph.Batch), Step: 2}, x)
				return s.Op(graph.Slice{End: graph.Batch, Step: 1}, s.Op(graph.Concat{}, s.Op(graph.Add, half, x), half))
			})
		}},
		{"many joins along the batch", "", func(s *sketch) { s.Op(graph.Concat{}, slices.Repeat([]string{"x"}, 1<<18-9)...) }},
		{"long expressions", "", func(s *sketch) {
			end := graph.Batch
			for i := range 60 {
				end = end.Mul(graph.Batch).Plus(i).Div(graph.Batch.Plus(1))
			}
			s.repeat(2000, "x", func(x string) string { return s.Op(graph.Slice{End: end, Step: 1}, x) })
		}},
		{"open size that makes a huge value", workspace, func(s *sketch) {
			s.Op(graph.Expand{To: graph.Shape{graph.Batch.Mul(graph.Fixed(1 << 13)), graph.Batch.Plus(1 << 14), graph.Fixed(1)}}, "x")
		}},
		{"long graph", nodes, func(s *sketch) { s.repeat(1<<15+1, "x", func(x string) string { return s.Op(graph.Neg, x) }) }},
		{"many connections", nodes, func(s *sketch) { s.Op(graph.Concat{}, slices.Repeat([]string{"x"}, 1e6)...) }},
		{"long attribute", "permute: [9", func(s *sketch) {
			s.Op(graph.Permute{Axes: slices.Concat(slices.Repeat([]int{9}, 5e5), make([]int, 5e5))}, "x")
		}},
		{"long header", "Limits.Weights", func(s *sketch) { s.Classes = []string{strings.Repeat("a", 17<<20)} }},
		{"image", workspace, func(s *sketch) {
			s.Builder, s.Preprocess = graphtest.New(1, infer.Batch, 3, 8192, 8192), &vision.Preprocess{Channels: 3, Height: 8192, Width: 8192}
			s.Op(graph.Reduce{Kind: graph.Sum, Axes: []int{2, 3}}, "x")
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			captest.Run(t, func(dir string) {
				s, file := newSketch(1, 1, 1), new(bytes.Buffer)
				c.build(s)
				if err := errors.Join(s.model().Write(file), os.WriteFile(filepath.Join(dir, "m"), file.Bytes(), 0o600)); err != nil {
					t.Fatal(err)
				}
			}, func(dir string) {
				m, err := infer.Load(filepath.Join(dir, "m"))
				if err == nil && m.Preprocess() != nil {
					_, err = m.Predict(t.Context(), image.NewGray(image.Rect(0, 0, 1, 1)))
				} else if err == nil {
					_, err = m.Run(t.Context(), tensor.New(1, 1, 1, 1))
				}
				if graphtest.Refused(t, err) != (c.want != "") || err != nil && !strings.Contains(err.Error(), c.want) {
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
