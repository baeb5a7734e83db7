package onnx

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/arrays/graph/graphtest"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
	"github.com/quern/quern/vision"
)

// An exportCase is a model with inputs to try it on.
type exportCase struct {
	name  string
	model *infer.Model
	in    []*tensor.Tensor
}

// operationCases has a model for every operation.
func operationCases(t testing.TB) (cases []exportCase) {
	for _, c := range graphtest.Cases() {
		cases = append(cases, exportCase{c.Name, modelOf(t, c.Graph), c.Inputs(5)})
	}
	return cases
}

// nativeNetwork returns one of package models' networks, with weights and statistics that all matter.
func nativeNetwork(t testing.TB, name string, size int) exportCase {
	rng := newRand()
	net := must(models.New(name, rng, []int{3, size, size}, 10))(t)
	state := layers.State(net)
	for _, key := range slices.Sorted(maps.Keys(state)) {
		if w := state[key]; strings.HasSuffix(key, "bias") || strings.HasSuffix(key, "running_mean") {
			w.CopyFrom(tensor.Uniform(rng, -0.1, 0.1, w.Shape()...))
		} else if w.Rank() == 1 {
			w.CopyFrom(tensor.Uniform(rng, 0.7, 1.3, w.Shape()...))
		}
	}
	m := must(infer.Freeze(net, infer.Info{Shape: []int{3, size, size}}))(t)
	return exportCase{name, m, randomInputs(m, 3)}
}

func TestOperationsRoundTrip(t *testing.T) {
	for _, c := range operationCases(t) {
		t.Run(c.name, func(t *testing.T) {
			agree(t, run(t, must(LoadBytes(exported(t, c.model)))(t), c.in...), run(t, c.model, c.in...))
		})
	}
}

// The same operations on the same weights get the same plan, and so the same speed and bits.
func TestNetworksRoundTripExactly(t *testing.T) {
	names := []string{"cnn", "resnet8", "resnet8a", "mobilenetv2"}
	if testing.Short() {
		names = names[1:2]
	}
	for _, name := range names {
		c := nativeNetwork(t, name, 12)
		back := must(LoadBytes(exported(t, c.model)))(t)
		if got, want := operations(back), strings.ReplaceAll(operations(c.model), " identity", ""); strings.ReplaceAll(got, " identity", "") != want {
			t.Errorf("%s came back as\n%s\nwant\n%s", name, got, want)
		}
		if !slices.Equal(run(t, back, c.in...).Data(), run(t, c.model, c.in...).Data()) {
			t.Errorf("%s came back with other results", name)
		}
	}
}

func TestSaveKeepsTheDescription(t *testing.T) {
	p := &vision.Preprocess{Channels: 1, Height: 1, Width: 2, Fit: vision.Crop, Resize: 3, Mean: []float32{0.1}, Std: []float32{0.3}}
	classes := []string{`a "quoted", <b>`, "crème\nbrûlée"}
	m := newDraft(13, -1, 1, 1, 2).do("y = Flatten x").load(t)
	m = must(must(m.WithPreprocess(p))(t).WithClasses(classes))(t)
	path := filepath.Join(t.TempDir(), "m.onnx")
	if err := Save(path, m); err != nil {
		t.Fatal(err)
	}
	back := must(Load(path))(t)
	if !reflect.DeepEqual(back.Preprocess(), p) || !slices.Equal(back.Classes(), classes) {
		t.Errorf("got %+v and %q", back.Preprocess(), back.Classes())
	}
	if !reflect.DeepEqual(back.Inputs(), m.Inputs()) || !reflect.DeepEqual(back.Outputs(), m.Outputs()) {
		t.Errorf("got inputs %v and outputs %v", back.Inputs(), back.Outputs())
	}
	if !bytes.Equal(exported(t, back), must(os.ReadFile(path))(t)) {
		t.Error("saving again gave other bytes")
	}
}

func TestONNXRuntimeRunsEveryOperation(t *testing.T) {
	environment(t, "QUERN_ORT_PYTHON")
	compareWithONNXRuntime(t, slices.Values(operationCases(t)))
}

func TestONNXRuntimeRunsEveryNetwork(t *testing.T) {
	environment(t, "QUERN_ORT_PYTHON")
	compareWithONNXRuntime(t, func(yield func(exportCase) bool) {
		for _, name := range models.Names() {
			if !yield(nativeNetwork(t, name, 64)) {
				return
			}
		}
	})
}

func compareWithONNXRuntime(t *testing.T, cases iter.Seq[exportCase]) {
	dir, ours := t.TempDir(), map[string]*tensor.Tensor{}
	for c := range cases {
		err := Save(filepath.Join(dir, c.name+".onnx"), c.model)
		for i, x := range c.in {
			err = errors.Join(err, tensorio.SaveNPY(filepath.Join(dir, fmt.Sprintf("%s.in%d.npy", c.name, i)), x))
		}
		if err != nil {
			t.Fatal(err)
		}
		ours[c.name] = run(t, c.model, c.in...)
	}
	python(t, "QUERN_ORT_PYTHON", "testdata/runtime.py", dir)
	worst := 0.0
	for name, y := range ours {
		t.Run(name, func(t *testing.T) {
			worst = max(worst, agree(t, y, must(tensorio.LoadNPY(filepath.Join(dir, name+".out0.npy")))(t)))
		})
	}
	t.Logf("the largest relative error of %d models is %.1e", len(ours), worst)
}

// BenchmarkImported runs networks as they were built, and after a trip through ONNX.
func BenchmarkImported(b *testing.B) {
	for name, size := range map[string]int{"resnet20": 32, "resnet18": 224, "mobilenetv2": 224} {
		native := nativeNetwork(b, name, size).model
		for kind, m := range map[string]*infer.Model{"native": native, "onnx": must(LoadBytes(exported(b, native)))(b)} {
			b.Run(name+"/"+kind, func(b *testing.B) {
				in := randomInputs(m, 1)
				out := []*tensor.Tensor{run(b, m, in...)}
				for b.Loop() {
					if err := m.RunInto(b.Context(), out, in); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
