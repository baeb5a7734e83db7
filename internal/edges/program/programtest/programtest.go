// Package programtest holds what the tests of the examples and the experiments share.
package programtest

import (
	"bytes"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/edges/program"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/vision"
)

// Run returns a run on data with a new -out, which must hold the given files when the test ends.
func Run(t *testing.T, data string, files ...string) *program.Run {
	if testing.Short() {
		t.Skip("it trains")
	}
	r := &program.Run{Data: data, Out: t.TempDir(), Log: t.Output()}
	t.Cleanup(func() {
		for _, name := range files {
			if _, err := os.Stat(r.Path(name)); err != nil {
				t.Error(err)
			}
		}
	})
	return r
}

// Stripes returns a noisy image with stripes across, for an even class, or down.
func Stripes(class int, rng *rand.Rand) image.Image {
	img := image.NewGray(image.Rect(0, 0, 32, 32))
	for i := range img.Pix {
		img.Pix[i] = uint8([]int{i / 32, i}[class%2]/8%2*200 + rng.IntN(50))
	}
	return img
}

// Images writes count Stripes whose paths begin with each prefix, and returns their root. The
// prefixes take the two classes in turn.
func Images(t *testing.T, count int, prefixes ...string) string {
	root, rng := t.TempDir(), rand.New(rand.NewPCG(1, 0))
	for i := range count * len(prefixes) {
		var file bytes.Buffer
		path := filepath.Join(root, prefixes[i/count]+string(rune('a'+i%count))+".png")
		program.Check(png.Encode(&file, Stripes(i/count, rng)))
		program.Check(os.MkdirAll(filepath.Dir(path), 0o777))
		program.Check(os.WriteFile(path, file.Bytes(), 0o666))
	}
	return root
}

// Backbone writes a model whose features are 14×14 pixels, and returns its path.
func Backbone(t *testing.T) string {
	net := layers.Sequential{layers.Flatten{}, layers.NewLinear(rand.New(rand.NewPCG(1, 1)), 196, 2)}
	path := filepath.Join(t.TempDir(), "backbone.quern")
	program.Check(program.Must(infer.Freeze(net, infer.Info{Preprocess: &vision.Preprocess{Channels: 1, Height: 14, Width: 14}})).Save(path))
	return path
}
