package layers_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// apart is a module that containers cannot see into, and so cannot fuse.
type apart struct{ layers.Module }

// randomModule nests layers and blocks that keep three channels of three columns.
func randomModule(rng *rand.Rand, depth int, wrap func(layers.Module) layers.Module) layers.Module {
	child := func() layers.Module { return randomModule(rng, depth-1, wrap) }
	if depth > 0 && rng.IntN(2) == 0 {
		if rng.IntN(2) == 0 {
			return wrap(layers.Sequential{child(), child(), layers.Named{Name: "last", Module: child()}})
		}
		block := layers.Residual{Body: child()}
		if rng.IntN(2) == 0 {
			block.Skip = child()
		}
		if rng.IntN(2) == 0 {
			block.Activation = child()
		}
		return wrap(block)
	}
	norm := layers.NewBatchNorm(3)
	norm.Eps, norm.Bias.Value = 0.5, tensor.Randn(rng, 3)
	leaves := []layers.Module{
		layers.NewConv2d(rng, 3, 3, 1, layers.ConvOptions{}),
		layers.NewConv2d(rng, 3, 3, 3, layers.ConvOptions{Padding: 1, NoBias: true}),
		layers.NewConv2d(rng, 3, 3, 1, layers.ConvOptions{NoBias: true}),
		layers.NewLinear(rng, 3, 3), norm, norm, layers.ReLU{}, layers.ReLU6{}, layers.Tanh{}, layers.Identity{},
	}
	return wrap(leaves[rng.IntN(len(leaves))])
}

func TestFusionChangesNothing(t *testing.T) {
	seeds := uint64(400)
	if testing.Short() {
		seeds = 40
	}
	for seed := range seeds {
		build := func(wrap func(layers.Module) layers.Module) layers.Module {
			rng := rand.New(rand.NewPCG(seed, 0))
			return layers.Sequential{randomModule(rng, 2, wrap), randomModule(rng, 2, wrap), randomModule(rng, 2, wrap)}
		}
		fused := build(func(m layers.Module) layers.Module { return m })
		plain := build(func(m layers.Module) layers.Module { return apart{m} })
		x := tensor.Uniform(newRand(), -7, 7, 2, 3, 2, 3)
		dy := func(shape []int) *tensor.Tensor { return tensor.Randn(newRand(), shape...) }

		y, dx := backward(fused, x, dy)
		wantY, wantDX := backward(plain, x, dy)
		agree(t, "y", y, wantY, 1)
		agree(t, "dx", dx, wantDX, 1)
		want := layers.Parameters(plain)
		for i, p := range layers.Parameters(fused) {
			agree(t, fmt.Sprint("gradient ", i), p.Grad, want[i].Grad, 1)
		}
		agree(t, "evaluation", evaluate(fused, x), evaluate(plain, x), 1)
		if t.Failed() {
			t.Fatalf("with seed %d", seed)
		}
	}
}

// A fused operation has one output, where the layers apart have one each.
func TestFusionKeepsFewerFeatureMaps(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that no other thread grows its scratch memory
	x := tensor.New(4, 32, 32, 4).Permute(0, 3, 1, 2)
	conv := layers.NewConv2d(newRand(), 4, 4, 1, layers.ConvOptions{NoBias: true})
	convNorm := layers.Sequential{layers.Named{Name: "conv", Module: conv}, layers.NewBatchNorm(4)}
	for name, c := range map[string]struct {
		block layers.Module
		maps  float64
	}{
		"conv, clamp":            {layers.Sequential{conv, layers.ReLU6{}}, 1},
		"linear, clamp":          {layers.Sequential{layers.NewLinear(newRand(), 32, 32), layers.ReLU{}}, 1},
		"norm, clamp":            {layers.Sequential{layers.NewBatchNorm(4), layers.ReLU{}}, 1},
		"conv, norm, sum, clamp": {layers.Sequential{layers.Residual{Body: convNorm}, layers.ReLU{}}, 2},
	} {
		tape := autograd.NewTape()
		y := c.block.Forward(tape.Input(x), true)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		c.block.Forward(y, true)
		runtime.ReadMemStats(&after)
		if got := float64(after.TotalAlloc-before.TotalAlloc) / float64(4*x.Len()); got >= c.maps+1 {
			t.Errorf("%s: memory for %.1f feature maps, want %v", name, got, c.maps)
		}
	}
}

func TestInitialisation(t *testing.T) {
	linear := layers.NewLinear(newRand(), 25, 200)
	conv := layers.NewConv2d(newRand(), 8, 200, 2, layers.ConvOptions{KernelWidth: 8, Groups: 2})
	for name, c := range map[string]struct {
		p     *autograd.Param
		bound float32
	}{
		"linear weight": {linear.Weight, 0.2}, "linear bias": {linear.Bias, 0.2},
		"conv weight": {conv.Weight, 0.125}, "conv bias": {conv.Bias, 0.125},
	} {
		lo, hi := slices.Min(c.p.Value.Data())/c.bound, slices.Max(c.p.Value.Data())/c.bound
		if lo < -1 || lo > -0.9 || hi < 0.9 || hi > 1 {
			t.Errorf("%s spans %v to %v times its bound, want -1 to 1", name, lo, hi)
		}
	}
}

func TestDropout(t *testing.T) {
	dropout, x := layers.Dropout{P: 0.75}, tensor.Full(1, 4, 1000)
	y, dx := backward(dropout, x, func([]int) *tensor.Tensor { return x })
	count := map[float32]int{}
	for _, v := range y.Data() {
		count[v]++
	}
	if len(count) != 2 || count[4] < 900 || count[4] > 1100 || count[0] == 0 {
		t.Errorf("counts of values = %v, want about 1000 fours and otherwise zeros", count)
	}
	agree(t, "dx", dx, y, 0)
	agree(t, "evaluation", evaluate(dropout, x), x, 0)
}

func TestUnitLengthOfZero(t *testing.T) {
	y, dx := backward(layers.UnitLength{}, tensor.New(1, 2), func(shape []int) *tensor.Tensor { return tensor.Full(1, shape...) })
	if y.At(0, 0) != 0 || math.Abs(float64(dx.At(0, 0))/1e12-1) > 1e-5 {
		t.Errorf("value %v and gradient %v, want PyTorch's 0 and 1e12", y, dx)
	}
}

func wantPanic(t *testing.T, text string, f func()) {
	t.Helper()
	defer func() {
		t.Helper()
		if got := fmt.Sprint(recover()); !strings.Contains(got, text) {
			t.Errorf("panic = %s, want one with %q", got, text)
		}
	}()
	f()
}

func TestMistakesAreNamed(t *testing.T) {
	wantPanic(t, "Linear: 0 inputs", func() { layers.NewLinear(newRand(), 0, 3) })
	wantPanic(t, "Stride:-1", func() { layers.NewConv2d(newRand(), 3, 3, 3, layers.ConvOptions{Stride: -1}) })
	wantPanic(t, "2 groups do not divide both 3 and 4", func() { layers.NewConv2d(newRand(), 3, 4, 1, layers.ConvOptions{Groups: 2}) })
	for _, shape := range []string{"[2 7]", "[3 5]"} {
		wantPanic(t, shape, func() { evaluate(layers.NewLinear(newRand(), 5, 3), tensor.New(2, 7)) })
	}
	for _, shape := range []string{"[2 5]", "[2 3]"} {
		wantPanic(t, shape, func() { evaluate(layers.Residual{Body: layers.NewLinear(newRand(), 5, 3)}, tensor.New(2, 5)) })
	}
}
