package onnx

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/arrays/graph/graphtest"
	"github.com/quern/quern/internal/work/plan"
	"github.com/quern/quern/onnx/internal/wire"
	"github.com/quern/quern/quantize"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

// A folder has the files that the scripts in testdata read and write.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) array(t *testing.T, name string) *tensor.Tensor {
	return must(tensorio.LoadNPY(f.path(name + ".npy")))(t)
}

// export saves an int8 model for testdata/runtime.py, and checks that it comes back the same.
func (f folder) export(t *testing.T, name string, m *infer.Model, x *tensor.Tensor) {
	must(m, errors.Join(Save(f.path(name+".onnx"), m), tensorio.SaveNPY(f.path(name+".in0.npy"), x)))(t)
	if back := must(Load(f.path(name + ".onnx")))(t); !slices.Equal(run(t, back, x).Data(), run(t, m, x).Data()) {
		t.Errorf("it gives other results after an export, as\n%s\nand not\n%s", operations(back), operations(m))
	}
}

// checkFused checks that ONNX Runtime has left no product in floats, but for convolutions that
// are added to something before they are rounded: it has no kernel for those.
func (f folder) checkFused(t *testing.T, name string) {
	nodes := func(suffix string) []wire.Node {
		return must(wire.Decode(must(os.ReadFile(f.path(name+suffix)))(t), wire.MaxFields))(t).Nodes
	}
	var added []string
	for _, n := range nodes(".onnx") {
		if n.Op == "Add" {
			added = append(added, n.Inputs...)
		}
	}
	for _, n := range nodes(".fused") {
		if op := strings.TrimPrefix(n.Op, "Fused"); op == "Gemm" || op == "MatMul" || op == "Conv" && !slices.Contains(added, n.Name) {
			t.Errorf("ONNX Runtime runs %s in floats", n.Name)
		}
	}
}

// Two runtimes now and then round a value to different levels, and later layers spread that.
// So their distance is measured as a share of what quantising the network cost.
func agreeInBytes(t *testing.T, got, want, float *tensor.Tensor) {
	t.Helper()
	share := got.Sub(want).Abs().Mean().At() / want.Sub(float).Abs().Mean().At()
	if t.Logf("off by %.3f of the quantisation error", share); !(share <= 0.25) {
		t.Fail()
	}
}

func TestFilesOfONNXRuntimesQuantizer(t *testing.T) {
	theirs, ours := folder(t.TempDir()), folder(t.TempDir())
	python(t, "QUERN_ORT_PYTHON", "testdata/quantize.py", string(theirs))
	var names []string
	for _, path := range must(filepath.Glob(theirs.path("*.onnx")))(t) {
		name := strings.TrimSuffix(filepath.Base(path), ".onnx")
		t.Run("import/"+name, func(t *testing.T) {
			words := strings.Split(name, "_") // the style, the network and the settings
			m, err := Load(path)
			if words[0] == "refused" {
				if !wraps(err, errors.ErrUnsupported, words[2]) {
					t.Errorf("got %v", err)
				}
				return
			}
			x := theirs.array(t, name+".in0")
			agreeInBytes(t, run(t, must(m, err)(t), x), theirs.array(t, name+".plain"), theirs.array(t, name+".float"))
			checkRunsInBytes(t, m, words[0], words[1])
			ours.export(t, name, m, x)
			names = append(names, name)
		})
	}
	python(t, "QUERN_ORT_PYTHON", "testdata/runtime.py", string(ours), "--fused")
	for _, name := range names {
		t.Run("export/"+name, func(t *testing.T) {
			agreeInBytes(t, ours.array(t, name+".out0"), theirs.array(t, name+".out0"), theirs.array(t, name+".float"))
			if !strings.HasPrefix(name, "dynamic") {
				ours.checkFused(t, name)
			}
		})
	}
}

// checkRunsInBytes checks the graph and the plan of one of testdata/quantize.py's networks.
func checkRunsInBytes(t *testing.T, m *infer.Model, style, network string) {
	if got, want := countByteProducts(m), map[string]int{"image": 7, "moves": 4, "tokens": 5}[network]; got != want {
		t.Errorf("%d of %d products are of bytes in %s", got, want, operations(m))
	}
	// A filter that runs in bytes reads words, or finds the levels itself.
	inFloats := slices.DeleteFunc(plan.Compile(infer.Source(m).Graph).Nodes, func(v *graph.Value) bool {
		from := v.In[0].Op
		return v.Op.Name() != "filter" || from == nil || from.Name() != "widen" && from != graph.DynamicQuantize{}
	})
	// The depthwise kernel cannot store the floats that the dynamic style needs.
	if len(inFloats) != int(truth(style == "dynamic" && network == "image")) {
		t.Errorf("%q run in floats", mapped(inFloats, func(v *graph.Value) string { return v.Name }))
	}
}

func TestONNXRuntimeRunsInt8Networks(t *testing.T) {
	environment(t, "QUERN_ORT_PYTHON")
	dir, results := folder(t.TempDir()), map[string][2]*tensor.Tensor{}
	for _, name := range []string{"mlp", "cnn", "resnet8", "mobilenetv2"} {
		float := nativeNetwork(t, name, 32).model
		x := randomInputs(float, 32)[0]
		samples := must(data.FromTensor(x, make([]int, 32), []string{"any"}))(t)
		m, _, err := quantize.Int8(t.Context(), float, samples, quantize.Options{Tolerance: math.Inf(1)})
		dir.export(t, name, must(m, err)(t), x)
		// The file says to round every value, which a plan does not where a CPU is faster in floats.
		literal, _, err := graphtest.Interpret(infer.Source(m).Graph, x)
		results[name] = [2]*tensor.Tensor{must(literal, err)(t)[0], run(t, float, x)}
	}
	python(t, "QUERN_ORT_PYTHON", "testdata/runtime.py", string(dir), "--fused")
	// With random weights, one value that a fused kernel rounds the other way can shift every result.
	python(t, "QUERN_ORT_PYTHON", "testdata/runtime.py", string(dir), "--plain")
	for name, y := range results {
		t.Run(name, func(t *testing.T) {
			agreeInBytes(t, dir.array(t, name+".out0"), y[0], y[1])
			dir.checkFused(t, name)
		})
	}
}
