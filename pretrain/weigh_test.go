package pretrain_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/pretrain"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/vision"
)

func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func TestCentre(t *testing.T) {
	for _, c := range []struct{ height, width, top, bottom, left, right int }{
		{48, 48, 12, 35, 12, 35}, // the paper's
		{4, 4, 1, 2, 1, 2},
		{7, 10, 1, 5, 2, 7},
		{3, 9, 0, 2, 2, 6},
		{1, 1, 0, 0, 0, 0},
	} {
		for _, background := range []float32{0, 0.3, 1} {
			x := tensor.Uniform(newRand(), 0.1, 1, 2, 3, c.height, c.width)
			before := x.Clone()
			got := must.Get(pretrain.Weigh(x, nil, float64(background))).Contiguous().Data()
			for i, want := range before.Data() {
				if row, col := i/c.width%c.height, i%c.width; row < c.top || row > c.bottom || col < c.left || col > c.right {
					want *= background
				}
				if got[i] != want {
					t.Fatalf("%+v, weight %v: element %d is %v, want %v", c, background, i, got[i], want)
				}
			}
			if !slices.Equal(x.Data(), before.Data()) {
				t.Error("the input changed")
			}
		}
	}
}

// Weighing a normalised image must be normalising a darkened one.
func TestWeighDarkensBeforeNormalising(t *testing.T) {
	p := &vision.Preprocess{Channels: 3, Height: 4, Width: 8, Mean: []float32{0.5, 0.4, 0.1}, Std: []float32{0.2, 0.3, 2}}
	prepare := func(background float64) *tensor.Tensor {
		pixels, x := make([]byte, p.Len()), tensor.New(1, 4, 8, 3)
		for i := range pixels {
			pixels[i] = byte(2 * i)
			if row, col := i/24, i/3%8; row < 1 || row > 2 || col < 2 || col > 5 {
				pixels[i] = byte(background * float64(2*i))
			}
		}
		p.Normalize(x.Data(), pixels)
		return x.Permute(0, 3, 1, 2)
	}
	for _, background := range []float64{0, 0.5} {
		got := must.Get(pretrain.Weigh(prepare(1), p, background))
		if worst := got.Sub(prepare(background)).Abs().Max().At(); !(worst < 1e-6) {
			t.Errorf("weight %v is off by %v", background, worst)
		}
	}
}

func TestWeighRefuses(t *testing.T) {
	x := tensor.New(1, 3, 4, 4)
	for _, c := range []struct {
		x          *tensor.Tensor
		p          *vision.Preprocess
		background float64
		want       string
	}{
		{nil, nil, 0.5, "needs images"},
		{tensor.New(3, 4, 4), nil, 0.5, "needs images"},
		{tensor.New(0, 3, 4, 4), nil, 0.5, "needs images"},
		{x, nil, -0.1, "want 0 to 1"},
		{x, nil, 50, "want 0 to 1"},
		{x, nil, math.NaN(), "want 0 to 1"},
		{x, &vision.Preprocess{Channels: 1, Height: 4, Width: 4}, 0.5, "3 channels"},
		{x, &vision.Preprocess{Channels: 3, Height: 4, Width: 4, Mean: []float32{1, 2}}, 0.5, "mean"},
	} {
		if _, err := pretrain.Weigh(c.x, c.p, c.background); err == nil || !strings.Contains(strings.ToLower(err.Error()), c.want) {
			t.Errorf("error = %v, want %q", err, c.want)
		}
	}
}
