package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/search"
	"github.com/quern/quern/triplet"
	"github.com/quern/quern/vision"
)

type output struct {
	Error     float64
	Baselines []struct {
		Name  string
		Error float64
	}
	Ablations []struct{ Errors []float64 }
}

func command(t *testing.T, args ...string) (out output) {
	t.Helper()
	if testing.Short() {
		t.Skip("it trains")
	}
	var stdout bytes.Buffer
	if err := run(t.Context(), parse(append(args, "-json")), &stdout, io.Discard); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(stdout.Bytes(), &out); err != nil {
		t.Fatal(err)
	}
	return out
}

// backbone writes a model whose features are 14×14 pixels.
func backbone(t *testing.T) string {
	net := layers.Sequential{layers.Flatten{}, layers.NewLinear(rand.New(rand.NewPCG(1, 1)), 196, 2)}
	model, err := infer.Freeze(net, infer.Info{Preprocess: &vision.Preprocess{Channels: 1, Height: 14, Width: 14}})
	path := filepath.Join(t.TempDir(), "backbone.quern")
	if err != nil || model.Save(path) != nil {
		t.Fatal("cannot write the backbone:", err)
	}
	return path
}

func TestHeadBeatsItsBackboneAndIsServed(t *testing.T) {
	folder := t.TempDir()
	out := command(t, "-backbone", backbone(t), "-out", folder, "-epochs", "3", "-lr", "0.01", "-outputs", "16")
	if len(out.Baselines) != 2 || out.Error >= min(out.Baselines[0].Error, out.Baselines[1].Error) {
		t.Errorf("got %+v", out)
	}
	model, err := infer.Load(filepath.Join(folder, "model.quern"))
	if err != nil {
		t.Fatal(err)
	}
	embedder, err := model.Features(triplet.Layer)
	if err != nil {
		t.Fatal(err)
	}
	if index, err := search.Load(filepath.Join(folder, "images.index"), embedder); err != nil || index.Len() != 3000 {
		t.Error("the index is not that of the training images:", err)
	}
	for _, name := range []string{"embedding.png", "neighbours.png"} {
		if _, err := os.Stat(filepath.Join(folder, name)); err != nil {
			t.Error(err)
		}
	}
}

func TestUnseenClassesAndAblations(t *testing.T) {
	args := []string{"-backbone", backbone(t), "-epochs", "1", "-steps", "5", "-limit", "300"}
	if out := command(t, append(args, "-unseen", "-validation", "0.1")...); out.Error > 50 { // chance is 80
		t.Errorf("got %+v", out)
	}
	if out := command(t, append(args, "-ablations", "-seeds", "2")...); len(out.Ablations) != 8 || len(out.Ablations[7].Errors) != 2 {
		t.Errorf("got %+v", out)
	}
}

func TestFoldersWithLatin1Names(t *testing.T) {
	images, folder := t.TempDir(), t.TempDir()
	for i := range 10 {
		var file bytes.Buffer
		img := image.NewGray(image.Rect(0, 0, 2, 1))
		img.Pix[i%2] = uint8(255 - i)
		path := filepath.Join(images, fmt.Sprint(i%2), fmt.Sprint("caf\xe9", i, ".png"))
		if err := errors.Join(png.Encode(&file, img), os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, file.Bytes(), 0o666)); err != nil {
			t.Skip("the file system takes only UTF-8:", err)
		}
	}
	command(t, "-data", images, "-backbone", backbone(t), "-out", folder, "-epochs", "1", "-steps", "2", "-outputs", "4")
	if index, err := search.Load(filepath.Join(folder, "images.index"), nil); err != nil || index.Len() != 8 {
		t.Error("the index is not that of the training images:", err)
	}
}

func TestDefaultsBeatRawPixels(t *testing.T) {
	if os.Getenv("QUERN_DATA") == "" {
		t.Skip("it runs with the other long tests, which QUERN_DATA turns on")
	}
	if out := command(t); out.Error >= out.Baselines[0].Error {
		t.Errorf("got %+v", out)
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-setting huge": "unknown -setting", "-width -1": "must be positive", "-layer fc": "needs a -backbone", "-ablations -unseen": "neither",
		"-unseen -limit 1": "both halves",
	} {
		if err := run(t.Context(), parse(strings.Fields(args)), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
