package main

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/testing/captest"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

func TestAmounts(t *testing.T) {
	for text, want := range map[string]amount{
		"500": 500, "2e12": 2e12, "300M": 3e8, "4GiB": 4 << 30, "1.5gb": 15e8, "64Ki": 64 << 10,
		"": 0, "0": 0, "-1": 0, "GiB": 0, "NaN": 0, "Inf": 0, "1e30": 0, "4X": 0,
	} {
		var got amount
		if err := got.UnmarshalText([]byte(text)); got != want || (err == nil) != (want > 0) {
			t.Errorf("%q gives %d and %v, want %d", text, got, err, want)
		}
	}
}

// Each limit names its flag, and the flag lifts it.
func TestLimitsAreAdjustable(t *testing.T) {
	workspace(t)
	quern(t, "train rgb --epochs 1 --out m.quern")
	quern(t, "convert m.quern m.onnx")
	check(tensorio.SaveNPY("x.npy", tensor.New(2, 3, 8, 8)))
	for _, line := range []string{
		"info m.quern --max-bytes", "info m.onnx --max-bytes", "info m.quern --max-nodes", "info m.onnx --max-nodes",
		"run m.quern --input x.npy --output y.npy --max-bytes", "run m.onnx --input x.npy --output y.npy --max-work",
		"eval m.quern rgb --max-pixels", "train rgb --epochs 1 --max-pixels", "train rgb --epochs 1 --max-bytes",
	} {
		refuses(t, line+" 3", line[strings.LastIndex(line, " ")+1:]+" raises")
		quern(t, line+" 1G")
	}
	wantText(t, try(t, "predict m.quern rgb/red/0.png --max-pixels 3", "").stdout, "--max-pixels raises")
	refuses(t, "info --max-bytes lots", "not a positive amount")
}

func TestUnreadableImagesAreAllNamed(t *testing.T) {
	workspace(t)
	write("rgb/red/cut.png", string(read("rgb/red/0.png")[:60]))
	write("rgb/blue/empty.jpg", "")
	for _, line := range []string{"train rgb --epochs 1 --out m.quern", "eval m.quern rgb"} {
		wantText(t, refuses(t, line, "--skip-unreadable").stderr, "cut.png", "empty.jpg")
		wantText(t, quern(t, line+" --skip-unreadable").stderr, "cut.png", "empty.jpg")
	}
}

func TestNamesStayText(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems refuse such file names")
	}
	t.Chdir(t.TempDir())
	const odd = "a\n\r\x1b[2J\x7f\u009b\u202e\"\\<b>"
	paint(odd, 8, 5, odd+"1", odd+"2")
	model, image, broken := odd+"\xff.quern", filepath.Join(odd, odd+"1", "0.png"), odd+"\xff.png"
	write(broken, odd)
	// lines runs a command, and returns its results once all its output has been checked.
	lines := func(args ...string) []string {
		var stdout, stderr strings.Builder
		status := run(t.Context(), args, &stdout, &stderr)
		all := strings.ReplaceAll(stdout.String()+stderr.String(), "\n", "")
		if !utf8.ValidString(all) || strings.ContainsFunc(all, steers) || status != 0 && strings.Count(stderr.String(), "\n") != 1 {
			t.Errorf("%q writes %q and %q", args, &stdout, &stderr)
		}
		return slices.Collect(strings.Lines(stdout.String()))
	}
	if got := decode[score](lines("train", odd, "--test", odd, "--epochs", "1", "--out", model, "--json")[0]); len(got.ClassErrors) != 2 {
		t.Errorf("the classes are %v", got.ClassErrors)
	}
	if got := decode[modelInfo](lines("info", model, "--json")[0]); got.Classes[0] != odd+"1" {
		t.Errorf("the classes are %q", got.Classes)
	}
	if got := decode[prediction](lines("predict", model, image, broken, "--json")[0]); got.File != image || !strings.HasPrefix(got.Label, odd) {
		t.Errorf("the prediction is %+v", got)
	}
	if got := lines("predict", model, image, broken); len(got) != 2 {
		t.Errorf("two files give the lines %q", got)
	}
	named := layers.Func(func(x autograd.Value) autograd.Value { return x.Tanh().Named(odd) })
	check(must(infer.Freeze(named, infer.Info{Shape: []int{1}})).Save("named.quern"))
	if got := lines("info", "named.quern", "--layers"); len(got) != 7 {
		t.Errorf("two layers give the lines %q", got)
	}
	for _, args := range [][]string{
		{"info", broken}, {"info", broken + ".onnx"}, {"eval", model, broken}, {"train", odd, "--model", odd}, {odd}, {"info", "--" + odd},
		{"train", odd, "--backbone", model, "--layer", odd}, {"convert", model, odd}, {"eval", model, odd, "--fit", odd},
	} {
		if got := lines(args...); len(got) > 0 {
			t.Errorf("%q gives the results %q", args, got)
		}
	}
}

func TestHugeFilesAreRefusedQuickly(t *testing.T) {
	captest.Run(t, func(dir string) {
		t.Chdir(dir)
		paint("rgb", 8, 5, "blue", "red")
		quern(t, "train rgb --epochs 1 --out m.quern")
		for _, name := range []string{"film.quern", "film.onnx", "film.npy", "film.jpg", "film.txt", "film.safetensors"} {
			write(name, "\x00\x00\x00\x20ftypisom")
			check(os.Truncate(name, 1000<<20))
		}
		head := map[string]*tensor.Tensor{"fc.weight": tensor.New(1<<21, 1), "fc.bias": tensor.New(1 << 21)}
		check(tensorio.SaveSafetensors("head.safetensors", head, nil))
	}, func(dir string) {
		t.Chdir(dir)
		for _, line := range []string{
			"info film.quern", "info film.onnx", "info film.safetensors", "run m.quern --input film.npy --output y.npy",
			"predict m.quern film.jpg", "convert m.quern n.quern --classes film.txt",
			"convert head.safetensors n.quern --model resnet18 --size 32",
		} {
			if status := run(t.Context(), strings.Fields(line), io.Discard, io.Discard); status != failed {
				t.Errorf("quern %s: status %d", line, status)
			}
		}
	})
}
