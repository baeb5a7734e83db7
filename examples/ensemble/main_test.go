package main

import (
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/data"
	"github.com/quern/quern/ensemble"
	"github.com/quern/quern/examples/internal/program"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/train"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func command(t *testing.T, args ...string) (stdout string, epochs int) {
	t.Helper()
	var out, log strings.Builder
	if err := run(t.Context(), parse(args), &out, &log); err != nil {
		t.Fatal(err)
	}
	return out.String(), strings.Count(log.String(), "  accuracy ")
}

func TestSeparateRunsJoin(t *testing.T) {
	if testing.Short() {
		t.Skip("trains on the sample")
	}
	out := t.TempDir()
	args := func(methods string) []string {
		return []string{"-out", out, "-epochs", "2", "-members", "2", "-methods", methods}
	}
	if text, epochs := command(t, args("class")...); epochs != 4 || !strings.Contains(text, "4.73") || !strings.Contains(text, `"Shirt"`) {
		t.Errorf("class boosting trained %d epochs, want 4, and printed\n%s", epochs, text)
	}
	if _, epochs := command(t, args("average")...); epochs != 2 {
		t.Errorf("the average trained %d epochs, want only its second member's 2", epochs)
	}
	text, epochs := command(t, append(args("class,average"), "-json")...)
	var got struct {
		Errors  []float64
		Average []float64 `json:"average_errors"`
	}
	if err := json.Unmarshal([]byte(text), &got); err != nil || epochs != 0 || len(got.Errors) != 2 || len(got.Average) != 2 {
		t.Fatalf("the joint run trained %d epochs and printed %s (%v)", epochs, text, err)
	}
	if got.Errors[0] != got.Average[0] || got.Errors[1] > 50 {
		t.Errorf("the errors are %v", got)
	}

	x := must(newExperiment(t.Context(), parse(nil), io.Discard))
	frozen := must(train.Evaluate(t.Context(), must(infer.Load(filepath.Join(out, "model.quern"))), x.Test))
	if e := 100 * (1 - frozen.Accuracy()); math.Abs(e-got.Errors[1]) > 0.11 { // one image in a near tie
		t.Errorf("the saved model's error is %v, but %v was printed", e, got.Errors[1])
	}
	for _, name := range []string{"weights.png", "accuracy.png", "average.quern"} {
		must(os.Stat(filepath.Join(out, name)))
	}
}

func TestTrials(t *testing.T) {
	var names []string
	for _, trial := range must(parse([]string{"-sweep", "-mu", "0.5"}).trials()) {
		names = append(names, trial.name)
	}
	if want := []string{"class-0.5", "class-0.3", "class-0.7", "average", "sample"}; !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
	for _, args := range []string{"-methods bagging", "-setting svhn", "-members 0", "-mu 0", "-sweep -methods average"} {
		words := strings.Fields(args)
		if _, err := parse(words).trials(); err == nil || !strings.Contains(err.Error(), words[0]) {
			t.Errorf("%s: got the error %v", args, err)
		}
	}
}

// noise writes two classes of random images: 2 each for training, and 1 for validation and test.
func noise(t *testing.T) string {
	root, rng := t.TempDir(), rand.New(rand.NewPCG(1, 0))
	for i, folder := range strings.Fields("train/a train/a train/b train/b val/a val/b test/a test/b") {
		img := image.NewRGBA(image.Rect(0, 0, 32, 32))
		for k := range img.Pix {
			img.Pix[k] = uint8(rng.Uint32()) | uint8(k%4/3*255)
		}
		if err := os.MkdirAll(filepath.Join(root, folder), 0o777); err != nil {
			t.Fatal(err)
		}
		f := must(os.Create(filepath.Join(root, folder, fmt.Sprint(i, ".png"))))
		must(0, png.Encode(f, img))
		must(0, f.Close())
	}
	return root
}

func TestPaperSettingsTakeAStep(t *testing.T) {
	if testing.Short() {
		t.Skip("builds large networks")
	}
	root := noise(t)
	for _, c := range []struct {
		setting, model string
		side, epochs   int
	}{{"cifar", "", 32, 300}, {"cifar", "densenet100", 32, 300}, {"imagenet", "", 224, 90}, {"imagenet", "alexnet", 224, 90}} {
		x := must(newExperiment(t.Context(), options{Flags: program.Flags{Data: root}, setting: c.setting, model: c.model, batch: 2}, io.Discard))
		var head func() float32
		build := func(_ int, rng *rand.Rand) (layers.Module, error) {
			net := must(newModel(x.model, rng, x.Train.Info()))
			params := layers.Parameters(net)
			before := params[len(params)-2].Value.Clone()
			head = func() float32 { return slices.Max(params[len(params)-2].Value.Sub(before).Data()) }
			return net, nil
		}
		member := x.config(0)
		member.Validation = x.Validation
		member.OnStep = func(train.Progress) error { return train.Stop }
		must(ensemble.Fit(t.Context(), build, data.Subset(x.Train, []int{0, 2}), ensemble.Config{Train: member}))
		if side := x.Train.Info().Shape[1]; side != c.side || member.Epochs != c.epochs || !(head() > 0) {
			t.Errorf("%s: %d pixels, %d epochs, and its head moved by %v", x.model, side, member.Epochs, head())
		}
	}
}
