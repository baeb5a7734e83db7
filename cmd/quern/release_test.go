package main

import (
	"archive/zip"
	"context"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/quern/quern/data"
	"github.com/quern/quern/ensemble"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/search"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
	"github.com/quern/quern/vision"
)

// The files in testdata/release1 were written by the first release, from the noise in
// images.zip, and are never to be written again. results.json has what that release computed.
type releaseResults struct {
	Train    trainResult // of an unbroken run of releaseLine
	Outputs  map[string][]float32
	Digests  map[string]string
	Matches  []search.Match
	Ensemble []float32
}

// Its 12 classes are numbers and differ in size, so every later default would change this run.
const releaseLine = "train images.zip --validation 0.2 --out out.quern --json"

func release1(t *testing.T) releaseResults {
	t.Helper()
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS("testdata/release1")))
	t.Chdir(dir)
	return decode[releaseResults](string(read("results.json")))
}

func wantClose(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) <= tolerance*float64(slices.Max(want)) }
	if len(want) == 0 || !slices.EqualFunc(got, want, near) {
		t.Errorf("%s gives %v, want %v", what, got, want)
	}
}

func firstOutputs(ctx context.Context, m *infer.Model) *tensor.Tensor {
	all := must(data.OpenUnlabelled(ctx, "images.zip", data.Options{Preprocess: m.Preprocess()})).All
	return must(train.Outputs(ctx, m, data.Slice(all, 0, 2)))
}

func releaseMember(_ int, rng *rand.Rand) (layers.Module, error) {
	return layers.Sequential{layers.Flatten{}, layers.NewLinear(rng, 48, 12)}, nil
}

func TestRelease1Resumes(t *testing.T) {
	want := release1(t)
	check(os.Rename("interrupted.ckpt", "out.quern.ckpt"))
	try(t, releaseLine+" --resume", "epoch 3/5") // and it is still that release's run after another break
	got := decode[trainResult](quern(t, releaseLine+" --resume").stdout)
	if got.Model != "cnn" || got.Count != want.Train.Count || got.Accuracy != want.Train.Accuracy || len(got.History) != 5 {
		t.Errorf("got %+v, want %+v", got, want.Train)
	}
	wantClose(t, "the resumed run", firstOutputs(t.Context(), must(infer.Load("out.quern"))).Data(), want.Outputs["cnn.quern"], 1e-2)
}

func TestRelease1EnsembleResumes(t *testing.T) {
	want := release1(t)
	fit := func(opts data.Options) (*ensemble.Model, error) {
		sets := must(data.Open(t.Context(), "images.zip", opts))
		return ensemble.Fit(t.Context(), releaseMember, sets.Train, ensemble.Config{
			Members: 2, Train: train.Config{Epochs: 3, Validation: sets.Test, Checkpoint: "ensemble", Resume: true},
		})
	}
	if _, err := fit(data.Options{}); err == nil {
		t.Error("it resumed on another split")
	}
	m := must(must(fit(data.Options{Version1: true})).Freeze())
	wantClose(t, "the ensemble", firstOutputs(t.Context(), m).Exp().Data(), want.Ensemble, 1e-3)
}

func TestRelease1ModelsAndIndex(t *testing.T) {
	want := release1(t)
	for _, name := range []string{"cnn.quern", "norm.quern", "norm.onnx"} {
		m := must(limits{}.loadModel(name))
		wantClose(t, name, firstOutputs(t.Context(), m).Data(), want.Outputs[name], 1e-4)
		if m.Preprocess().Range != vision.AllBits {
			t.Errorf("%s would stretch a dim 16-bit image", name)
		}
		if got := must(m.Digest()); got != want.Digests[name] {
			t.Errorf("%s has the digest %s, want %s", name, got, want.Digests[name])
		}
	}
	embedder := must(must(infer.Load("norm.quern")).Features(""))
	got := must(must(search.Load("norm.index", embedder)).Search(t.Context(), firstOutputs(t.Context(), embedder).Select(0, 1).Data(), 4))
	if !slices.EqualFunc(got, want.Matches, func(a, b search.Match) bool { return a.ID == b.ID && math.Abs(float64(a.Distance-b.Distance)) < 1e-4 }) {
		t.Errorf("the index finds %v, want %v", got, want.Matches)
	}
}

// Such a model does not list its training images, but its normalisation shows which they were.
func TestRelease1ModelKeepsItsTestImages(t *testing.T) {
	release1(t)
	first := decode[score](quern(t, "eval norm.quern images.zip --json").stdout)
	o := quern(t, "train images.zip --backbone norm.quern --out head.quern --json")
	again := decode[score](quern(t, "eval head.quern images.zip --json").stdout)
	if n := decode[score](o.stdout).Count; n != 14 || first.HeldOutCount != n || again.HeldOutCount != n {
		t.Errorf("of 14 held-out images, eval finds %d, train %d, and eval then %d", first.HeldOutCount, n, again.HeldOutCount)
	}
	check(os.CopyFS("more", must(zip.OpenReader("images.zip"))))
	paint("more", 4, 9, "0")
	refuses(t, "train more --backbone norm.quern", "give --test")
}
