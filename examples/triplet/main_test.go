package main

import (
	"os"
	"runtime"
	"testing"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/edges/program"
	pt "github.com/quern/quern/internal/edges/program/programtest"
	"github.com/quern/quern/search"
	"github.com/quern/quern/triplet"
)

func TestDefaultsBeatRawPixels(t *testing.T) {
	if os.Getenv("QUERN_DATA") == "" {
		t.Skip("it runs with the other long tests, which QUERN_DATA turns on")
	}
	if got := run(t.Context(), pt.Run(t, "")); got.Centre >= got.Baselines[0].Centre {
		t.Error(got)
	}
}

func TestIndexIsServedWithTheModel(t *testing.T) {
	name := "café"
	if runtime.GOOS == "linux" { // other systems take only Unicode
		name = "caf\xe9"
	}
	*backbonePath = pt.Backbone(t)
	defer func() { *backbonePath = "" }()
	r := pt.Run(t, pt.Images(t, 4, "train/a/"+name, "train/b/"+name, "test/a/", "test/b/"), "embedding.png", "neighbours.png")
	got := run(t.Context(), r)
	embedder := program.Must(program.Must(infer.Load(r.Path("model.quern"))).Features(triplet.Layer))
	if n := program.Must(search.Load(r.Path("images.index"), embedder)).Len(); n != 8 || got.Centre != 0 {
		t.Errorf("the index has %d of the 8 training images, after\n%v", n, got)
	}
}
