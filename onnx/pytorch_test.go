package onnx

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quern/quern/tensor/tensorio"
	"github.com/quern/quern/vision"
)

var exportsFolder = flag.String("exports", "", "a `folder` written by testdata/torchvision_export.py, to check instead of four small networks")

// Every file must take a batch of 3 and a batch of 1, whatever it was exported with.
func TestPyTorchExports(t *testing.T) {
	dir := *exportsFolder
	if dir == "" {
		dir = t.TempDir()
		t.Logf("%s", python(t, "QUERN_TORCH_PYTHON", "testdata/torchvision_export.py", dir))
	}
	files := must(filepath.Glob(filepath.Join(dir, "*", "*.onnx")))(t)
	if len(files) == 0 {
		t.Fatal("there are no exports in", dir)
	}
	for _, file := range files {
		folder := filepath.Dir(file)
		t.Run(filepath.Base(folder)+"/"+strings.TrimSuffix(filepath.Base(file), ".onnx"), func(t *testing.T) {
			x := must(tensorio.LoadNPY(filepath.Join(folder, "input.npy")))(t)
			want := must(tensorio.LoadNPY(filepath.Join(folder, "output.npy")))(t)
			m := must(Load(file))(t)
			t.Logf("relative error %.1e", agree(t, run(t, m, x), want))
			agree(t, run(t, m, x.Slice(0, 2, 3)), want.Slice(0, 2, 3))
		})
	}
}

func TestPretrainedMobileNet(t *testing.T) {
	data := environment(t, "QUERN_DATA")
	labels := must(os.ReadFile(filepath.Join(data, "pretrained", "imagenet-labels.txt")))(t)
	half := []float32{0.5, 0.5, 0.5}
	m := must(Load(filepath.Join(data, "pretrained", "imagenet-mobilenet-v2.onnx")))(t)
	m = must(m.WithPreprocess(&vision.Preprocess{Channels: 3, Height: 224, Width: 224, Mean: half, Std: half}))(t)
	m = must(m.WithClasses(strings.Split(strings.TrimSpace(string(labels)), "\n")))(t)
	for _, c := range []struct {
		file, label string
		class       int
		probability float32
	}{
		{"mountains/800.jpg", "alp", 970, 0.975},
		{"horses/700.jpg", "sorrel", 339, 0.59},
		{"elephants/500.jpg", "tusker", 101, 0.42},
	} {
		p := must(m.PredictBytes(t.Context(), must(os.ReadFile(filepath.Join(data, "corel-1000", c.file)))(t)))(t)[0]
		// The reference probabilities come from another JPEG decoder.
		if off := p.Probabilities[p.Class] - c.probability; p.Class != c.class || p.Label != c.label || max(off, -off) > 0.05 {
			t.Errorf("%s is %d %q (%.3f), want %+v", c.file, p.Class, p.Label, p.Probabilities[p.Class], c)
		}
		t.Logf("%s: %s %.3f", c.file, p.Label, p.Probabilities[p.Class])
	}
}
