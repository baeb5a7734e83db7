package infer_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/simd/simdtest"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/vision"
)

func TestConvolutionalModelsTakeAnySize(t *testing.T) {
	type value = autograd.Value
	rng := newRand()
	conv := layers.NewConv2d(rng, 3, 4, 3, layers.ConvOptions{Stride: 2})
	after := func(f layers.Func) layers.Module { return layers.Sequential{conv, f} }
	nets := map[string]layers.Module{
		"feature map":    layers.Sequential{conv, layers.ReLU{}},
		"flattened map":  layers.Sequential{conv, layers.Flatten{}},
		"global maximum": layers.Sequential{conv, layers.AdaptiveMaxPool2d{Height: 1, Width: 1}, layers.Flatten{}, layers.NewLinear(rng, 4, 2)},
		"pooled to 7×2":  layers.Sequential{conv, layers.AdaptiveAvgPool2d{Height: 7, Width: 2}, layers.Flatten{}, layers.NewLinear(rng, 56, 2)},
		"softmax over pixels": after(func(x value) value {
			return x.Reshape(x.Dim(0), 4, x.Dim(2)*x.Dim(3)).Softmax(2).Reshape(x.Shape()...)
		}),
		"cropped skip": layers.Func(func(x value) value {
			y := conv.Forward(x, false)
			return autograd.Concat(1, y, x.Slice(2, 0, y.Dim(2)).Slice(3, 0, y.Dim(3)))
		}),
	}
	for _, name := range []string{"resnet8", "resnet8a", "densenet10", "mobilenetv2"} {
		if !testing.Short() || name == "resnet8a" {
			nets[name] = must(models.New(name, rng, []int{3, 16, 16}, 10))
		}
	}
	for name, net := range nets {
		t.Run(name, func(t *testing.T) {
			settle(net, newRand())
			m := must(infer.LoadBytes(encode(must(infer.Freeze(net, infer.Info{Shape: []int{3, 16, 16}})))))
			if got := m.Inputs()[0].Shape; !m.TakesAnySize() || !slices.Equal(got, []int{infer.Batch, 3, 16, 16}) || slices.Contains(m.Outputs()[0].Shape[1:], infer.Batch) {
				t.Fatalf("it takes %v, any size: %v, and gives %v", got, m.TakesAnySize(), m.Outputs())
			}
			nested := must(infer.Freeze(layers.Sequential{m}, infer.Info{Shape: []int{3, 20, 12}}))
			for _, size := range [][3]int{{2, 16, 16}, {1, 9, 23}, {3, 40, 11}} {
				x := tensor.Randn(newRand(), size[0], 3, size[1], size[2])
				agree(t, must(m.Run(t.Context(), x))[0], evaluate(net, x))
				agree(t, must(nested.Run(t.Context(), x))[0], evaluate(net, x))
			}
		})
	}
}

func TestSizesThatAModelCannotTake(t *testing.T) {
	type value = autograd.Value
	rng := newRand()
	conv := layers.NewConv2d(rng, 3, 4, 3, layers.ConvOptions{})
	for want, c := range map[string]struct {
		net   layers.Module
		shape []int
	}{
		// The rest must not go into the batch.
		"reshape: shape [2 4 6 4] cannot become [2 48]":              {smallNet(), []int{2, 3, 12, 8}},
		"conv: input [200 3 2 9] with padding [0 0 0 0] is smaller ": {conv, []int{200, 3, 2, 9}},
		"conv: input [1 1 9 9] does not fit weight [4 3 3 3]":        {conv, []int{1, 1, 9, 9}},
		"add: shapes [1 3 9 8] and [6 8] do not broadcast":           {layers.Func(func(x value) value { return x.Add(x.Tape().Input(tensor.New(6, 8))) }), []int{1, 3, 9, 8}},
		// No operation would object, but the factor was for one size.
		"has shape [1 3 9 9], and the model takes [batch 3 6 8]": {
			layers.Func(func(x value) value { return x.Sum(2, 3).Scale(1 / float32(x.Dim(2))) }), []int{1, 3, 9, 9},
		},
	} {
		_, err := must(infer.Freeze(c.net, infer.Info{Shape: []int{3, 6, 8}})).Run(t.Context(), tensor.New(c.shape...))
		wantError(t, err, want)
	}
}

func TestABranchOnASizeKeepsThatSize(t *testing.T) {
	for name, branch := range map[string]func(h, w int) bool{
		"tall":  func(h, _ int) bool { return h > 128 },
		"wide":  func(_, w int) bool { return w >= 2000 },
		"large": func(h, w int) bool { return h*w > 256*256 },
		"small": func(h, w int) bool { return min(h, w) < 8 },
	} {
		net := layers.Func(func(x autograd.Value) autograd.Value {
			if branch(x.Dim(2), x.Dim(3)) {
				return x.Add(x)
			}
			return x.Mul(x)
		})
		if must(infer.Freeze(net, infer.Info{Shape: []int{1, 28, 28}})).TakesAnySize() {
			t.Errorf("it takes %s images, and would compute the other branch", name)
		}
	}
}

func TestPreprocessingAtAnotherSize(t *testing.T) {
	net := layers.Sequential{layers.NewConv2d(newRand(), 3, 4, 3, layers.ConvOptions{}), layers.AdaptiveMaxPool2d{Height: 2, Width: 1}, layers.Flatten{}}
	m, larger := must(infer.Freeze(net, infer.Info{Preprocess: &smallPreprocess})), &vision.Preprocess{Channels: 3, Height: 10, Width: 12}
	got, want := must(infer.LoadBytes(encode(must(m.WithPreprocess(larger))))), must(infer.Freeze(net, infer.Info{Preprocess: larger}))
	images, _ := photographs(3)
	agree(t, must(got.RunImages(t.Context(), images...))[0], must(want.RunImages(t.Context(), images...))[0])
	if must(got.Digest()) != must(want.Digest()) || !slices.Equal(got.Info().Shape, []int{3, 10, 12}) {
		t.Errorf("it takes %v, or has another digest than the model frozen at that size", got.Info().Shape)
	}
	_, err := m.WithPreprocess(&vision.Preprocess{Channels: 3, Height: 2, Width: 2})
	wantError(t, err, "cannot take images of 2×2")
}

func liveHeap() int {
	var stats runtime.MemStats
	for range 3 {
		runtime.GC()
	}
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestRandomSizesHoldFlatMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("makes 10,000 calls")
	}
	rng := newRand()
	conv := func(in int) layers.Module { return layers.NewConv2d(rng, in, 4, 3, layers.ConvOptions{Padding: 1}) }
	m := must(infer.Freeze(layers.Sequential{conv(1), layers.Residual{Body: conv(4), Activation: layers.ReLU{}}}, infer.Info{Shape: []int{1, 8, 8}}))
	usual := []*tensor.Tensor{tensor.New(3, 1, 64, 64)} // and the largest
	results := must(m.Run(t.Context(), usual...))
	again := func() {
		if err := m.RunInto(t.Context(), results, usual); err != nil {
			t.Fatal(err)
		}
	}
	var early int
	for call := range 10_000 {
		must(m.Run(t.Context(), tensor.New(1+rng.IntN(3), 1, 1+rng.IntN(64), 1+rng.IntN(64))))
		if call == 1000 {
			early = liveHeap()
		}
	}
	if late := liveHeap(); late > early+256<<10 {
		t.Errorf("the heap grew from %d bytes to %d", early, late)
	}
	if again(); simdtest.Allocs(again) > 0 {
		t.Error("a repeated size allocates")
	}
}
