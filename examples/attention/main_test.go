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
	"strings"
	"testing"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/train"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// noise writes two classes of 25 random images, the second class a little brighter.
func noise(t *testing.T) string {
	root, rng := t.TempDir(), rand.New(rand.NewPCG(1, 0))
	for i := range 50 {
		img := image.NewGray(image.Rect(0, 0, 12, 8))
		for k := range img.Pix {
			img.Pix[k] = uint8(rng.IntN(200 + i%2*30))
		}
		folder := filepath.Join(root, fmt.Sprint("class", i%2))
		must(0, os.MkdirAll(folder, 0o777))
		f := must(os.Create(filepath.Join(folder, fmt.Sprint(i, ".png"))))
		must(0, png.Encode(f, img))
		must(0, f.Close())
	}
	return root
}

func TestRunsAreKeptAndShared(t *testing.T) {
	if testing.Short() {
		t.Skip("trains and draws")
	}
	out := t.TempDir()
	common := []string{"-data", noise(t), "-out", out, "-size", "8", "-epochs", "4"}
	command := func(args string) (stdout string, runs int, err error) {
		var text, log strings.Builder
		err = run(t.Context(), parse(append(common, strings.Fields(args)...)), &text, &log)
		return text.String(), strings.Count(log.String(), ", seed "), err
	}
	if text, runs, err := command("-seeds 1"); runs != 3 || !strings.Contains(text, "74.1") || strings.Contains(text, "NaN") {
		t.Fatalf("%d runs, want 3, printed\n%s%v", runs, text, err)
	}
	text, runs, err := command("-seeds 2 -tables all -json")
	var got struct {
		Accuracy map[string]float64
		BySeed   map[string][]float64 `json:"accuracy_by_seed"`
	}
	if json.Unmarshal([]byte(text), &got) != nil || runs != 2*12-3 || len(got.Accuracy) != 12 {
		t.Fatalf("%d more runs, want 21, printed %s%v", runs, text, err)
	}
	for _, name := range []string{"cnn", "ctcnn", "bgcnn"} {
		if seeds := got.BySeed[name]; got.Accuracy[name] != (seeds[0]+seeds[1])/2 {
			t.Errorf("%s has the mean %v of %v", name, got.Accuracy[name], seeds)
		}
	}

	x := must(newExperiment(t.Context(), parse(common), io.Discard))
	frozen := must(train.Evaluate(t.Context(), must(infer.Load(filepath.Join(out, "model.quern"))), x.Test))
	if printed := got.BySeed["bgcnn"][0]; math.Abs(100*frozen.Accuracy()-printed) > 1e-6 || x.results.Curves["bgcnn"][3] != printed {
		t.Errorf("the saved model scores %v and its curve is %v, but %v was printed", frozen.Accuracy(), x.results.Curves["bgcnn"], printed)
	}
	for _, name := range []string{"cnn.quern", "ctcnn.quern", "weighting.png", "curves.png", "accuracy.png", "attention.png"} {
		must(os.Stat(filepath.Join(out, name)))
	}

	for args, want := range map[string]string{
		"-epochs 6": "choose another -out", "-seed 1": "choose another -out", "-size 9": "choose another -out",
		"-tables dropout": "unknown table", "-seeds 0": "-seeds", "-epochs 1": "-epochs", "-size 7": "-size",
	} {
		if _, _, err := command(args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", args, err, want)
		}
	}
	must(0, os.WriteFile(filepath.Join(out, resultsFile), []byte(`{"accuracy": null}`), 0o666))
	if _, _, err := command(""); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("a damaged file gave the error %v", err)
	}
}

func TestDifferencesArePaired(t *testing.T) {
	x := experiment{options: options{seeds: 2}, results: &results{Accuracy: map[string][]float64{"cnn": {70, 80, 0}, "bgcnn": {71, 83}}}}
	text := strings.Join(strings.Fields(x.format([]table{{variants: []variant{cnn, bgcnn}}})), " ")
	if want := "cnn 75.00 ± 7.07 66.5 bgcnn 77.00 ± 8.49 +2.00 ± 1.00 74.1"; !strings.HasSuffix(text, want) {
		t.Errorf("got %q, want it to end in %q", text, want)
	}
}
