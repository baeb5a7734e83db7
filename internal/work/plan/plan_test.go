package plan

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"weak"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/arrays/graph/graphtest"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd/simdtest"
	"github.com/quern/quern/internal/testing/threadtest"
	"github.com/quern/quern/tensor"
)

const ample = 1 << 28

func TestRewrites(t *testing.T) {
	flatten := graph.Reshape{To: graph.ShapeOf(-1, 4*5*6)}
	halve := graph.Pool{Kernel: [2]int{2, 2}, Window: window(0)}
	halve.Stride = halve.Kernel
	conv := func(b *builder, x string) string { return b.conv(x, 4, 4, 3, 1) }
	for _, c := range []struct {
		name  string
		build func(b *builder)
		steps string
	}{
		{"residual block", func(b *builder) {
			y := b.Op(graph.ReLU, b.norm(conv(b, "x"), 4))
			b.Op(graph.NewClamp(0, 6), b.Op(graph.Add, "x", b.norm(conv(b, y), 4)))
		}, "filter filter"},
		{"projection after the body", func(b *builder) {
			b.Op(graph.ReLU, b.Op(graph.Add, conv(b, "x"), b.conv("x", 4, 4, 1, 0)))
		}, "filter filter"},
		{"addend that is also the input", func(b *builder) { b.Op(graph.Add, conv(b, "x"), "x") }, "filter"},
		{"arithmetic by channel", func(b *builder) {
			y := b.Op(graph.Mul, b.Weight(1, 2, 4, 1, 1), conv(b, "x"))
			y = b.Op(graph.Div, b.Op(graph.Sub, y, b.Weight(1, 2, 1, 4, 1, 1)), b.Weight(1, 2))
			b.Op(graph.Affine{Scale: 2, Shift: 1}, b.Op(graph.Identity{}, y))
		}, "filter"},
		{"arithmetic by column", func(b *builder) { b.Op(graph.Mul, conv(b, "x"), b.Weight(1, 2, 6)) }, "filter mul"},
		{"a constant less the result", func(b *builder) { b.Op(graph.Sub, b.Weight(1, 2), conv(b, "x")) }, "filter sub"},
		{"division by zero", func(b *builder) { b.Op(graph.Div, conv(b, "x"), b.Weight(0, 0)) }, "filter div"},
		{"norm after a clamp", func(b *builder) {
			b.Op(graph.ReLU, b.norm(b.Op(graph.ReLU, conv(b, "x")), 4))
		}, "filter batch_norm"},
		{"result that is read twice", func(b *builder) {
			y := conv(b, "x")
			b.Outputs = []string{b.Op(graph.ReLU, y), y}
		}, "filter relu"},
		{"zero padding", func(b *builder) {
			b.conv(b.Op(graph.Pad{Before: graph.ShapeOf(0, 0, 1, 0), After: graph.ShapeOf(0, 0, 2, 1)}, "x"), 4, 4, 3, 1)
		}, "filter"},
		{"other padding", func(b *builder) {
			b.conv(b.Op(graph.Pad{Before: graph.ShapeOf(0, 0, 1, 0), After: graph.ShapeOf(0, 0, 2, 1), Value: 1}, "x"), 4, 4, 3, 0)
		}, "pad relayout filter"},
		{"flatten", func(b *builder) {
			b.Op(graph.Linear{}, b.Op(flatten, conv(b, "x")), b.Weight(-1, 1, 7, 120))
		}, "filter filter"},
		{"exported linear layer", func(b *builder) {
			w := b.Op(graph.Permute{Axes: []int{1, 0}}, b.Op(graph.Tanh, b.Weight(-1, 1, 7, 120)))
			y := b.Op(graph.MatMul{}, b.Op(flatten, conv(b, "x")), w)
			b.Op(graph.ReLU, b.norm(b.Op(graph.Add, y, b.Weight(-1, 1, 7)), 7))
		}, "filter filter"},
		{"linear layer on rows of an image", func(b *builder) {
			b.norm(b.Op(graph.Linear{}, "x", b.Weight(-1, 1, 4, 6)), 4)
		}, "filter relayout batch_norm"},
		{"spelt-out activations", func(b *builder) {
			y := b.Op(graph.Mul, "x", b.Op(graph.Sigmoid, "x"))
			b.Op(graph.Mul, b.Op(graph.HardSigmoid{Slope: 1.0 / 6, Shift: 0.5}, y), y)
		}, "silu hard_swish"},
		{"activations", func(b *builder) {
			y := b.Op(graph.Add, conv(b, "x"), "x")
			y = conv(b, b.Op(graph.Mul, y, b.Op(graph.Sigmoid, y)))
			y = conv(b, b.Op(graph.LeakyReLU{Slope: 0.1}, b.Op(graph.NewClamp(-1, 1), y)))
			b.Op(graph.Tanh, b.Op(graph.HardSigmoid{Slope: 0.3, Shift: 0.4}, y))
		}, "filter filter filter tanh"},
		{"mean after a pointwise filter", func(b *builder) {
			b.Op(graph.ReLU, b.Op(halve, b.norm(b.conv("x", 4, 7, 1, 0), 7)))
		}, "avg_pool filter"},
		{"other pooling", func(b *builder) {
			largest, padded := halve, halve
			largest.Max, padded.Pad, padded.CountPad = true, [4]int{1, 0, 0, 0}, true
			b.Outputs = []string{
				b.Op(largest, b.conv("x", 4, 7, 1, 0)), b.Op(padded, b.conv("x", 4, 7, 1, 0)),
				b.Op(halve, conv(b, "x")), b.Op(halve, b.Op(graph.ReLU, b.conv("x", 4, 7, 1, 0))),
			}
		}, "filter max_pool filter avg_pool filter avg_pool filter avg_pool"},
		{"constant and unchanged outputs", func(b *builder) {
			b.Outputs = []string{b.conv(b.Weight(-1, 1, 1, 4, 3, 3), 4, 2, 1, 0), "x"}
		}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBuilder(1, 4, 5, 6)
			c.build(b)
			b.checkSteps(t, c.steps)
		})
	}
}

// Values of one shape, combined at random, try every meeting of fusion, views,
// layouts, work in place and slicing.
func TestRandomGraphs(t *testing.T) {
	graphs := uint64(600)
	if testing.Short() {
		graphs = 30
	}
	for seed := range graphs {
		const c = 4
		b := newBuilder(seed, c, c, c)
		values := []string{"x"}
		pick := func() string { return values[len(values)-1-min(b.Rand.IntN(len(values)), b.Rand.IntN(4))] }
		reshaped := func(x string) string { return b.Op(graph.Reshape{To: graph.ShapeOf(-1, c, c, c)}, x) }
		moves := []func() string{
			func() string { return b.conv(pick(), c, c, 3, 1) },
			func() string { return b.conv(pick(), c, c, 1, 0) },
			func() string {
				return b.conv(b.Op(graph.Pad{Before: graph.ShapeOf(0, 0, 2, 0), After: graph.ShapeOf(0, 0, 0, 2)}, pick()), c, c, 3, 0)
			},
			func() string { return b.norm(pick(), c) },
			func() string { return b.Op(graph.ReLU, pick()) },
			func() string { return b.Op(graph.Sigmoid, pick()) },
			func() string { return b.Op(graph.Identity{}, pick()) },
			func() string { return b.Op(graph.Add, pick(), pick()) },
			func() string { return b.Op(graph.Add, pick(), pick()) },
			func() string { return b.Op(graph.Sub, pick(), pick()) },
			func() string { return b.Op(graph.Mul, pick(), pick()) },
			func() string { return b.Op(graph.Mul, pick(), b.Weight(-1, 1, c, 1, 1)) },
			func() string { return b.Op(graph.Add, b.Weight(-1, 1, c), pick()) },
			func() string { return b.Op(graph.Add, b.Weight(-1, 1, 1, c, c, c), pick()) },
			func() string { return b.Op(graph.Permute{Axes: []int{0, 2, 3, 1}}, pick()) },
			func() string { return b.Op(graph.Permute{Axes: []int{0, 3, 1, 2}}, pick()) },
			func() string { return b.Op(graph.Softmax{Axis: b.Rand.IntN(8) - 4}, pick()) },
			func() string { return b.Op(graph.Linear{}, pick(), b.Weight(-1, 1, c, c)) },
			func() string { return b.Op(graph.MatMul{}, pick(), b.Op(graph.Sigmoid, pick())) },
			func() string { return reshaped(pick()) },
			func() string {
				rows := b.Op(graph.Reshape{To: graph.ShapeOf(-1, c*c*c)}, pick())
				return reshaped(b.Op(graph.MatMul{}, rows, b.Weight(-0.2, 0.2, c*c*c, c*c*c)))
			},
			func() string {
				mean := b.Op(graph.Reduce{Kind: graph.Mean, Axes: []int{b.Rand.IntN(4)}, KeepDims: true}, pick())
				return b.Op(graph.Sub, pick(), mean)
			},
		}
		for range 12 {
			values = append(values, moves[b.Rand.IntN(len(moves))]())
		}
		b.Outputs = []string{values[len(values)-1], pick()}
		e := b.executor(t, 0, ample)
		if e.separable {
			e.maxSlice = 2
		}
		b.check(t, e, 1, 3, 17)
	}
}

func TestOnlyIndependentSamplesAreSliced(t *testing.T) {
	for name, c := range map[string]struct {
		build func(b *builder)
		want  bool
	}{
		"softmax of a row": {func(b *builder) { b.Op(graph.Softmax{Axis: -1}, "x") }, true},
		"several rows a sample": {func(b *builder) {
			b.Op(graph.Softmax{Axis: 1}, b.Op(graph.Reshape{To: graph.ShapeOf(-1, 2)}, "x"))
		}, true},
		"softmax of a column": {func(b *builder) { b.Op(graph.Softmax{Axis: -2}, "x") }, false},
		"batch mean":          {func(b *builder) { b.Op(graph.Sub, "x", b.Op(graph.Reduce{Kind: graph.Mean}, "x")) }, false},
		"batch twice over":    {func(b *builder) { b.Op(graph.Concat{}, "x", "x") }, false},
		"first hundred":       {func(b *builder) { b.Op(graph.Slice{End: graph.Fixed(100), Step: 1}, "x") }, false},
		"all pairs": {func(b *builder) {
			b.Op(graph.MatMul{}, "x", b.Op(graph.Permute{Axes: []int{1, 0}}, "x"))
		}, false},
		"shuffle": {func(b *builder) {
			y := b.Op(graph.Permute{Axes: []int{1, 0}}, b.Op(graph.Reshape{To: graph.ShapeOf(6, -1)}, "x"))
			b.Op(graph.ReLU, y)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBuilder(1, 6)
			c.build(b)
			e := b.executor(t, 0, ample)
			if e.Separable() != c.want {
				t.Errorf("separable is %v", e.Separable())
			}
			b.check(t, e, 1, maxSlice+1, 2*maxSlice+1)
		})
	}
}

func residualChain(blocks int) *builder {
	b, x := newBuilder(1, 8, 8, 8), "x"
	for range blocks {
		y := b.Op(graph.ReLU, b.conv(x, 8, 8, 3, 1))
		x = b.Op(graph.ReLU, b.Op(graph.Add, b.conv(y, 8, 8, 3, 1), x))
	}
	return b
}

func TestResidualChainNeedsTwoBuffers(t *testing.T) {
	s, err := residualChain(5).executor(t, 0, ample).scheduleFor(batchOf(1))
	if err != nil {
		t.Fatal(err)
	}
	if s.size != 2*8*8*8 {
		t.Errorf("the workspace has %d floats, want %d", s.size, 2*8*8*8)
	}
}

func TestMoreLiveValuesThanAreSearched(t *testing.T) {
	b := newBuilder(1, 3)
	var parts []string
	for i := range searched + 40 {
		parts = append(parts, b.Op(graph.Softmax{Axis: 1}, b.Op(graph.Affine{Scale: float32(i) / searched}, "x")))
	}
	b.Op(graph.Concat{Axis: 1}, parts...)
	b.check(t, b.executor(t, 0, ample), 2)
}

// The first step works in the input's place in the workspace, and the caller's tensor stays as it was.
func TestInputsAreReadWhereTheyLie(t *testing.T) {
	b := newBuilder(1, 1<<16)
	b.Op(graph.Reduce{Kind: graph.Max, Axes: []int{1}}, b.Op(graph.SiLU, "x"))
	e, x := b.executor(t, 0, ample), b.input(1)
	b.compare(t, e, x)
	if loops := parallel.Record(4, func() { run(t, e, x) }); len(loops)-1 != 2 {
		t.Errorf("two steps take %d loops", len(loops)-1)
	}
}

func TestAnIdleWorkspaceLetsGoOfTheInput(t *testing.T) {
	b := newBuilder(1, 1000)
	b.Op(graph.Linear{}, b.Op(graph.Linear{}, "x", b.Weight(-1, 1, 50, 1000)), b.Weight(-1, 1, 5, 50))
	e := b.executor(t, 0, ample)
	var input weak.Pointer[float32]
	for range 3 {
		x := b.input(1)
		run(t, e, x)
		input = weak.Make(&x.Data()[0])
	}
	if runtime.GC(); input.Value() != nil {
		t.Error("the last input is still held")
	}
	runtime.KeepAlive(e)
}

func TestLanesAreChosenWhereTheyAreFaster(t *testing.T) {
	full := &schedule{batch: 8, work: 3e8, steps: make([]step, 25)}
	for _, c := range []struct {
		batch, threads int
		want           bool
	}{{16, 2, true}, {9, 2, false}, {24, 2, false}, {1000, 2, true}, {16, 64, false}, {128, 64, true}, {520, 64, true}} {
		if got := (&call{batch: c.batch, full: full}).suitsLanes(c.threads, c.threads); got != c.want {
			t.Errorf("a batch of %d on %d threads: lanes are %v", c.batch, c.threads, got)
		}
	}
}

func TestLanesNeedTheirMemory(t *testing.T) {
	b := newBuilder(1, 32, 32, 32)
	b.conv(b.conv("x", 32, 32, 3, 1), 32, 32, 3, 1)
	x := b.input(16)
	_, floats, err := b.executor(t, 0, ample).Needs(batchOf(1))
	if err != nil {
		t.Fatal(err)
	}
	for room, want := range map[int]bool{2: false, 16: true} { // for so many lanes
		e := b.executor(t, 0, 4*room*floats)
		e.maxSlice = 1
		if loops := parallel.Record(16, func() { run(t, e, x) }); (len(loops)-1 == 1) != want {
			t.Errorf("with room for %d lanes on 16 threads, a call takes %d loops", room, len(loops)-1)
		}
	}
}

func TestLanesGiveTheSameBits(t *testing.T) {
	b := residualChain(1)
	x := b.input(61)
	var want []float32
	for _, procs := range []int{1, 3, 16, 64} {
		threadtest.Set(t, procs)
		e := b.executor(t, 0, 40_000)
		if slice := e.slice(batchOf(61)); slice != 4 {
			t.Fatalf("slices have %d samples, want 4", slice)
		}
		got := run(t, e, x)[0].Data()
		if want == nil {
			want = got
		}
		if !simdtest.Identical(got, want) {
			t.Errorf("%d threads change the result", procs)
		}
		if held := 4 * (e.gate.lent + e.gate.spare); held > 40_000 || e.gate.lent != 0 {
			t.Errorf("%d threads leave %d bytes held, and %d floats lent", procs, held, e.gate.lent)
		}
	}
}

// testing.AllocsPerRun would see only one thread. A worker warms up on whichever
// call it first helps with, so this looks for a run of calls that allocates nothing.
func TestThreadsAndLanesAllocateNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("needs layers that are worth two threads")
	}
	threadtest.Set(t, 2)
	b := newBuilder(1, 16, 32, 32)
	y := b.Op(graph.SiLU, b.conv("x", 16, 16, 3, 1))
	b.shuffle(b.conv(b.norm(b.Op(join, y, "x"), 32), 32, 16, 1, 0), 2, 8, 32, 32)
	e := b.executor(t, 0, ample)
	e.maxSlice = 1
	for _, batch := range []int{1, 4} {
		inputs := []*tensor.Tensor{b.input(batch)}
		outputs := run(t, e, inputs...)
		var before, after runtime.MemStats
		for try := 0; try == 0 || after.Mallocs > before.Mallocs; try++ {
			if try == 50 {
				t.Fatalf("batch %d: ten calls still make %d allocations", batch, after.Mallocs-before.Mallocs)
			}
			runtime.ReadMemStats(&before)
			for range 10 {
				if err := e.Run(t.Context(), batchOf(batch), outputs, inputs); err != nil {
					t.Fatal(err)
				}
			}
			runtime.ReadMemStats(&after)
		}
	}
}

func TestFixedShapesAndScalars(t *testing.T) {
	b := &builder{graphtest.New(1, 3, 4)}
	b.Op(graph.Reduce{Kind: graph.Sum}, b.Op(graph.Linear{}, "x", b.Weight(-1, 1, 5, 4)))
	b.check(t, b.executor(t, 0, ample), 1)

	b = &builder{graphtest.New(1, 4, graphtest.Batch, 2)}
	b.Op(graph.Linear{}, "x", b.Weight(-1, 1, 5, 2))
	b.check(t, b.executor(t, 0, ample), 1, 7)
}

// The shapes are legal on 32-bit systems too, so that only the workspace refuses them.
func TestOversizedGraphsAreRefusedBeforeAllocating(t *testing.T) {
	for name, c := range map[string]struct {
		build func(b *builder)
		want  string
	}{
		"value": {func(b *builder) {
			b.Op(graph.Pad{Before: graph.ShapeOf(0, 0, 0, 0), After: graph.ShapeOf(0, 0, 7000, 7000)}, "x")
		}, "needs a workspace"},
		"constant": {func(b *builder) {
			outer := b.Op(graph.Add, b.Weight(0, 1, 9000, 1), b.Weight(0, 1, 9000))
			b.Op(graph.Add, "x", b.Op(graph.Reduce{Kind: graph.Sum}, outer))
		}, "needs a workspace"},
		"padding": {func(b *builder) {
			w := window(3500)
			w.Stride = [2]int{3500, 3500}
			b.Op(graph.Conv{Window: w, Groups: 1}, "x", b.Weight(0, 1, 1, 1, 1, 1))
		}, "needs a workspace"},
		"overhang": {func(b *builder) {
			w := window(0)
			w.Stride = [2]int{7000, 7000}
			b.Op(graph.Pool{Kernel: w.Stride, Window: w, Ceil: true}, "x")
		}, "needs a workspace"},
		"list of channels": {func(b *builder) {
			wide := b.Op(graph.Pad{Before: graph.ShapeOf(0, 0, 0, 0), After: graph.ShapeOf(0, 12e6, 0, 0)}, b.conv("x", 1, 2, 1, 0))
			b.channels(wide, 1, 3)
		}, "needs a workspace"},
		"padding of a constant": {func(b *builder) {
			w := window(3500)
			w.Stride = [2]int{3500, 3500}
			b.Op(graph.Conv{Window: w, Groups: 1}, b.Weight(0, 1, 1, 1, 2, 2), b.Weight(0, 1, 1, 1, 1, 1))
		}, "needs a workspace"},
	} {
		b := newBuilder(1, 1, 2, 2)
		c.build(b)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := b.executor(t, 0, ample/2).Needs(batchOf(1))
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		if n := after.TotalAlloc - before.TotalAlloc; n > 1<<20 {
			t.Errorf("%s: allocated %d bytes", name, n)
		}
	}
}

// Whatever one sample may do, a batch may: slices shrink until they are allowed.
func TestWidePaddingServesAnyBatch(t *testing.T) {
	b, w := newBuilder(1, 8, 4, 4), window(64)
	w.Dilation = [2]int{64, 64}
	b.Op(graph.Conv{Window: w, Groups: 1}, "x", b.Weight(-1, 1, 2, 8, 3, 3))
	if _, _, err := b.executor(t, 0, ample).Needs(batchOf(maxSlice)); err != nil {
		t.Error(err)
	}
}

// A strip must not round down to no positions, and the channels times both strides would overflow 32 bits.
func TestLargestStride(t *testing.T) {
	b, w := newBuilder(1, 16, 2, 2), window(0)
	w.Stride = [2]int{1 << 14, 1 << 14}
	b.Outputs = []string{
		b.Op(graph.Conv{Window: w, Groups: 16}, "x", b.Weight(-1, 1, 16, 1, 2, 2)),
		b.Op(graph.Pool{Max: true, Kernel: [2]int{2, 2}, Window: w}, "x"),
	}
	b.check(t, b.executor(t, 0, ample), 1, 3)
}

func TestNaNStaysInItsSample(t *testing.T) {
	b := residualChain(1)
	x := b.input(3)
	x.Set(float32(math.NaN()), 1, 0, 0, 0)
	y := run(t, b.executor(t, 0, ample), x)[0]
	for i := range 3 {
		if got := slices.ContainsFunc(y.Select(0, i).Data(), func(v float32) bool { return math.IsNaN(float64(v)) }); got != (i == 1) {
			t.Errorf("sample %d has a NaN: %v", i, got)
		}
	}
}

func TestStemPairsAtAnySize(t *testing.T) {
	b := &builder{graphtest.New(1, graphtest.Batch, 3, graphtest.Height, graphtest.Width)}
	halving := graph.Conv{Window: window(1), Groups: 1}
	halving.Stride = [2]int{2, 2}
	b.Op(graph.GELU, b.Op(halving, b.Op(graph.SiLU, b.Op(halving, "x", b.Weight(-1, 1, 16, 3, 3, 3))), b.Weight(-1, 1, 5, 16, 3, 3)))
	e := b.executor(t, 0, ample)
	if got := stepsAt(e, Sizes{open: [graph.MaxOpen]int{1, 9, 9}}); got != "pair" {
		t.Errorf("steps are %q", got)
	}
	for _, sizes := range [][]int{{3, 1, 1}, {2, 7, 10}, {3, 150, 131}} {
		b.compare(t, e, b.input(sizes...))
	}
}

func TestOneRowOfALargeLayer(t *testing.T) {
	b := newBuilder(1, 772)
	b.linear("x", 772, 701)
	b.checkSteps(t, "filter")
}

func TestPairs(t *testing.T) {
	const c = 96
	for _, shared := range []bool{false, true} {
		b := newBuilder(1, 4, 40, 36)
		wide := b.Op(graph.SiLU, b.Op(graph.NewClamp(-1, 6), b.conv("x", 4, c, 1, 0)))
		y := b.Op(graph.Conv{Window: window(1), Groups: c}, wide, b.Weight(-1, 1, c, 1, 3, 3))
		b.Op(graph.GELU, b.Op(graph.NewClamp(-1, 6), b.norm(y, c)))
		want := "pair"
		if shared {
			b.Outputs, want = append(b.Outputs, wide), "filter filter"
		}
		e := b.executor(t, 0, ample)
		b.check(t, e, 1, 2)
		if got := stepNames(e); got != want {
			t.Errorf("steps are %q, want %q", got, want)
		}
	}
}

// Threads divide a small image by channels, so an activation meets rows of any length.
func TestActivationFollowsEveryMethod(t *testing.T) {
	for _, c := range []struct{ in, out, size, groups, side int }{
		{90, 200, 1, 1, 6}, {40, 1400, 1, 1, 6}, {32, 130, 3, 1, 13}, {24, 24, 3, 24, 30}, {12, 18, 3, 3, 30},
	} {
		b := newBuilder(1, c.in, c.side, c.side)
		conv := graph.Conv{Window: window(c.size / 2), Groups: c.groups}
		b.Op(graph.SiLU, b.Op(conv, "x", b.Weight(-0.3, 0.3, c.out, c.in/c.groups, c.size, c.size)))
		b.checkSteps(t, "filter")
	}
}

func stepNames(e *Executor) string { return stepsAt(e, batchOf(1)) }

func stepsAt(e *Executor, sizes Sizes) string {
	s, _ := e.scheduleFor(sizes)
	var names []string
	for _, st := range s.steps {
		names = append(names, st.op.Name())
	}
	return strings.Join(names, " ")
}
