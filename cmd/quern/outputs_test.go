package main

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

// snapshot returns the contents of every file below the current folder.
func snapshot() map[string][]byte {
	files := map[string][]byte{}
	check(filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		if files[path] = nil; err == nil && d.Type().IsRegular() {
			files[path] = read(path)
		}
		return err
	}))
	return files
}

func TestMistakesCostNoFile(t *testing.T) {
	workspace(t)
	const train = "train rgb --model mlp --epochs 1 "
	quern(t, train+"--out m.quern")
	write("m.bin", string(read("m.quern")))
	check(tensorio.SaveNPY("x.npy", tensor.New(1, 3, 8, 8)))

	cases := map[string]string{
		train + "--from m.quern --out ./m.quern":                  "used twice",
		train + "--from m.bin --checkpoint m.bin":                 "used twice",
		train + "--out a --checkpoint rgb/../a":                   "used twice",
		train + "--checkpoint m.quern":                            "use --out",
		train + "--out rgb/red/0.png":                             "is not a model",
		train + "--out --json":                                    "--out needs a value",
		train + "--plots rgb/plots":                               "inside the data",
		"train rgb --backbone m.quern --out m.quern":              "used twice",
		"eval m.quern rgb --plots rgb/red/plots":                  "inside the data",
		"convert m.quern m.quern":                                 "used twice",
		"convert m.quern m.tflite":                                ".quern, .onnx or .safetensors",
		"run m.quern --input x.npy --output x.npy":                "used twice",
		"run m.quern --input x.npy --output m.quern":              "used twice",
		"run m.quern --input x.npy --output m.bin":                "is not a .npy array",
		"run m.quern --input x.npy --output y.npy --output y.npy": "used twice",
	}
	if os.Symlink(".", "here") == nil {
		cases[train+"--out a --checkpoint here/a"] = "used twice"
		cases["convert m.quern here/m.quern"] = "used twice"
	}
	before := snapshot()
	for line, want := range cases {
		refuses(t, line, want)
	}
	if !maps.EqualFunc(before, snapshot(), bytes.Equal) {
		t.Error("a refused command changed the files")
	}

	// An earlier result is replaced, whatever its name.
	wantText(t, quern(t, train+"--out m.bin").stderr, "will replace m.bin")
	for range 2 {
		quern(t, "run m.bin --input x.npy --output y")
	}
}

func TestEmptyArgument(t *testing.T) {
	var stdout, stderr strings.Builder
	if status := run(t.Context(), []string{"train", "--out", ""}, &stdout, &stderr); status != misused {
		t.Errorf("status %d, want %d", status, misused)
	}
	wantText(t, stderr.String(), "argument 3 is empty")
}

func TestRunsLeaveOtherFilesAlone(t *testing.T) {
	workspace(t)
	write("quern.ckpt", "a user's own")
	write("notes.txt", "notes")
	const line = "train rgb --model mlp --epochs 3 --seed "
	wantText(t, try(t, line+"1", "epoch 1/3").stderr, "saved in quern.2.ckpt")
	wantText(t, try(t, line+"2", "epoch 1/3").stderr, "saved in quern.3.ckpt")
	second := read("quern.3.ckpt")

	quern(t, line+"3")
	refuses(t, line+"3 --checkpoint notes.txt", "notes.txt exists and is not a checkpoint")
	refuses(t, line+"3 --checkpoint quern.3.ckpt", "another run")
	refuses(t, "train nowhere --checkpoint new.ckpt", "nowhere")
	wantText(t, quern(t, line+"1 --resume").stderr, "resuming from quern.2.ckpt")
	if string(read("quern.ckpt")) != "a user's own" || string(read("notes.txt")) != "notes" || string(read("quern.3.ckpt")) != string(second) {
		t.Error("a run changed another's file")
	}
	wantText(t, quern(t, line+"2 --resume").stderr, "resuming from quern.3.ckpt")
	if files := must(os.ReadDir(".")); len(files) != 3 {
		t.Errorf("the folder holds %v, want the data and the user's two files", files)
	}
}

func TestRunsAtOnce(t *testing.T) {
	workspace(t)
	const line = "train rgb --model mlp --epochs 3 --seed "
	var stderr watcher
	stderr.text, stderr.then = "epoch 1/3", func() {
		own := read("quern.ckpt")
		if quern(t, line+"2"); string(read("quern.ckpt")) != string(own) {
			t.Error("the second run changed the first one's checkpoint")
		}
	}
	if status := run(t.Context(), strings.Fields(line+"1"), new(strings.Builder), &stderr); status != 0 {
		t.Error(stderr.String())
	}
}
