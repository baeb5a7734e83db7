package plan

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/arrays/graph/graphtest"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/internal/simd/simdtest"
	"github.com/quern/quern/tensor"
)

// Scales are powers of two and zeros are even, so that floats and bytes round the same sums alike.
func (b *builder) q(x string) string {
	return b.Op(graph.Quantize{Scale: []float32{1. / 32, 1. / 64}[b.Rand.IntN(2)], Zero: uint8(64 + 2*b.Rand.IntN(64))}, x)
}

func (b *builder) sameQ(x string) string { return b.Op(graph.Quantize{Scale: 1. / 32, Zero: 128}, x) }

func (b *builder) int8s(axis int, shape ...int) string {
	values, scales := make([]int8, strided.Len(shape)), tensor.New(shape[axis])
	for i := range values {
		values[i] = int8(b.Rand.IntN(255) - 127)
	}
	for i := range scales.Data() {
		scales.Data()[i] = float32(math.Exp2(float64(-7 - b.Rand.IntN(2) - int(math.Log2(float64(len(values)/shape[axis])))/2)))
	}
	in := []string{b.Constant(graph.Words(values)), b.Constant(scales)}
	if b.Rand.IntN(4) == 0 {
		in = append(in, b.Constant(tensor.Full(-30, shape[axis])))
	}
	return b.Op(graph.Dequantize{To: shape, Axis: axis}, in...)
}

func (b *builder) byteConv(x string, in, out, size, groups int) string {
	return b.Op(graph.Conv{Window: window(size / 2), Groups: groups}, x, b.int8s(0, out, in/groups, size, size), b.Constant(tensor.Full(0.25, out)))
}

func (b *builder) flatten(x string, n int) string {
	return b.Op(graph.Reshape{To: graph.Shape{graph.Batch, graph.Fixed(n)}}, x)
}

// compareLevels lets the rare value that an inexact step rounds to the next level pass.
func (b *builder) compareLevels(t *testing.T, e *Executor, x *tensor.Tensor, share float64) {
	t.Helper()
	wanted, _, err := graphtest.Interpret(b.Graph(), x)
	if err != nil {
		t.Fatal(err)
	}
	for i, got := range run(t, e, x) {
		if !slices.Equal(got.Shape(), wanted[i].Shape()) {
			t.Fatalf("got the shape %v, want %v", got.Shape(), wanted[i].Shape())
		}
		if off, size := got.Sub(wanted[i]).Abs().Mean().At(), wanted[i].Abs().Mean().At(); !(float64(off) <= share*float64(size)) {
			t.Fatalf("values of about %v are off by %v, after the steps %s, in\n%s", size, off, stepNames(e), graphtest.Describe(b.Graph()))
		}
	}
}

func TestValuesStayBytes(t *testing.T) {
	pool := graph.Pool{Kernel: [2]int{2, 2}, Window: graph.Window{Stride: [2]int{2, 2}, Dilation: [2]int{1, 1}}}
	maxPool := pool
	maxPool.Max = true
	for name, c := range map[string]struct {
		build func(b *builder, x string)
		steps string // after the first narrow
	}{
		"residual": {func(b *builder, x string) {
			y := b.q(b.Op(graph.ReLU, b.byteConv(x, 6, 10, 3, 2)))
			b.q(b.Op(graph.ReLU, b.Op(graph.Add, x, b.byteConv(y, 10, 6, 1, 1))))
		}, "filter filter widen"},
		"depthwise, activated": {func(b *builder, x string) {
			y := b.q(b.byteConv(x, 6, 6, 3, 6))
			b.q(b.Op(graph.Mul, y, b.Op(graph.Sigmoid, y)))
		}, "filter widen"},
		"activation of a shared value": {func(b *builder, x string) {
			y := b.q(b.byteConv(x, 6, 6, 1, 1))
			b.q(b.Op(graph.ReLU, b.Op(graph.Add, b.q(b.Op(graph.Tanh, y)), y)))
		}, "filter requantize requantize widen"},
		"flattened": {func(b *builder, x string) {
			y := b.sameQ(b.flatten(b.Op(maxPool, b.sameQ(b.byteConv(x, 6, 7, 3, 1))), 7*2*3))
			b.Op(graph.MatMul{}, b.q(b.Op(graph.Linear{}, y, b.int8s(0, 9, 7*2*3))), b.int8s(1, 9, 5))
		}, "filter byte_pool filter filter"},
		"squeeze and excitation": {func(b *builder, x string) {
			mean := b.q(b.flatten(b.Op(graph.AdaptivePool{Size: [2]int{1, 1}}, x), 6))
			gate := b.q(b.Op(graph.Sigmoid, b.q(b.Op(graph.Linear{}, mean, b.int8s(0, 6, 6)))))
			b.q(b.Op(graph.Mul, b.Op(graph.Reshape{To: graph.ShapeOf(-1, 6, 1, 1)}, gate), x))
		}, "byte_pool filter requantize widen"},
		"dense block": {func(b *builder, x string) {
			y := b.sameQ(b.byteConv(x, 6, 8, 1, 1))
			y = b.sameQ(b.Op(graph.Concat{Axis: 1}, y, b.sameQ(b.byteConv(y, 8, 4, 3, 1)), x))
			b.q(b.Op(pool, b.q(b.Op(graph.ReLU, b.norm(y, 18)))))
		}, "filter filter requantize selection requantize byte_pool widen"},
		"dynamic": {func(b *builder, x string) {
			b.Op(graph.Linear{}, b.Op(graph.DynamicQuantize{}, b.Op(graph.Tanh, b.byteConv(b.Op(graph.DynamicQuantize{}, b.Op(graph.GELU, x)), 6, 5, 3, 1))), b.int8s(0, 3, 6))
		}, "widen gelu filter relayout filter"},
	} {
		t.Run(name, func(t *testing.T) {
			simdtest.EachVariant(t, func(t *testing.T) {
				b := newBuilder(1, 6, 4, 6)
				c.build(b, b.Op(graph.Quantize{Scale: 1. / 128, Zero: 128}, "x"))
				e := b.executor(t, 0, ample)
				if got := stepNames(e); got != "narrow "+c.steps {
					t.Errorf("steps are %q, want %q", got, "narrow "+c.steps)
				}
				b.compareLevels(t, e, b.input(1), 2e-3)
				b.compareLevels(t, e, b.input(5), 2e-3)
			})
		})
	}
}

func TestRandomQuantizedGraphs(t *testing.T) {
	for seed := range uint64(150) {
		b := &builder{graphtest.New(seed, graphtest.Batch, 3, graphtest.Height, graphtest.Width)}
		type value struct {
			name     string
			channels int
		}
		values := []value{{b.q("x"), 3}}
		for range 7 {
			x, y := values[max(len(values)-1-b.Rand.IntN(2), 0)], values[b.Rand.IntN(len(values))]
			switch out := 1 + b.Rand.IntN(7); b.Rand.IntN(8) {
			case 0, 1:
				x = value{b.byteConv(x.name, x.channels, out, 1+2*b.Rand.IntN(2), 1), out}
			case 2:
				x.name = b.byteConv(x.name, x.channels, x.channels, 3, x.channels)
			case 3:
				x = value{b.Op(graph.Add, b.byteConv(x.name, x.channels, y.channels, 1, 1), y.name), y.channels}
			case 4:
				x = value{b.Op(graph.Concat{Axis: 1}, x.name, y.name), x.channels + y.channels}
			case 5:
				x.name = b.Op(graph.Pool{Max: true, Kernel: [2]int{3, 3}, Window: window(1)}, x.name)
			case 6:
				x.name = b.Op([]graph.Op{graph.ReLU, graph.Abs, graph.Identity{}}[b.Rand.IntN(3)], x.name)
			case 7:
				x.name = b.Op([]graph.Op{graph.Add, graph.Mul}[b.Rand.IntN(2)], x.name, x.name)
			}
			if round := []func(string) string{b.q, b.q, b.sameQ, b.sameQ, nil}[b.Rand.IntN(5)]; round != nil {
				x.name = round(x.name)
			}
			values = append(values, x)
		}
		b.Outputs = []string{values[len(values)-1].name, values[b.Rand.IntN(len(values))].name}
		e := b.executor(t, 0, ample)
		b.compareLevels(t, e, b.input(2, 5, 4), 2e-3)
		b.compareLevels(t, e, b.input(1, 1, 7), 2e-3)
	}
}

func TestWinogradStaysInFloatsWithoutDotProducts(t *testing.T) {
	simdtest.EachVariant(t, func(t *testing.T) {
		b := newBuilder(1, 32, 16, 16)
		b.byteConv(b.q(b.Op(graph.ReLU, b.byteConv(b.q("x"), 32, 32, 3, 1))), 32, 32, 3, 1)
		e, want := b.executor(t, 0, ample), "narrow widen filter filter"
		if simd.HasDot() && simd.Tier() != "generic" {
			want = "narrow filter filter"
		}
		if got := stepNames(e); got != want {
			t.Errorf("steps are %q, want %q", got, want)
		}
		b.compareLevels(t, e, b.input(1), 0.03)
	})
}

func TestNaNIsNotQuantized(t *testing.T) {
	b := newBuilder(1, 3, 4, 4)
	b.byteConv(b.q("x"), 3, 4, 1, 1)
	x := b.input(1)
	x.Data()[20] = float32(math.NaN())
	err := b.executor(t, 0, ample).Run(t.Context(), batchOf(1), []*tensor.Tensor{tensor.New(1, 4, 4, 4)}, []*tensor.Tensor{x})
	if err == nil || !strings.Contains(err.Error(), "NaN") {
		t.Errorf("got %v", err)
	}
}

func TestTiedWeightsKeepTheirScales(t *testing.T) {
	for axis := range 2 {
		b := newBuilder(1, 12)
		w := b.int8s(axis, 20, 12)
		b.Op(graph.MatMul{}, b.q(b.Op(graph.Linear{}, b.q("x"), w)), w)
		b.compareLevels(t, b.executor(t, 0, ample), b.input(3), 2e-3)
	}
}

func TestSharedNormTakesBoundedMemory(t *testing.T) {
	const channels = 1 << 18
	b := newBuilder(1, channels)
	x, w := b.sameQ("x"), b.Weight(1, 2, channels)
	for range 500 {
		x = b.sameQ(b.Op(graph.BatchNorm{Eps: 1e-5}, x, w, w, w, w))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	Compile(b.Graph())
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; took > 1<<29 {
		t.Errorf("1 MiB of weights took %d MiB to compile", took>>20)
	}
}

func TestDynamicFilterCountsItsWords(t *testing.T) {
	const rows = 1 << 24
	b := newBuilder(1, rows, 1)
	b.Op(graph.Linear{}, b.Op(graph.DynamicQuantize{}, "x"), b.int8s(0, 1, 1))
	if _, floats, err := b.executor(t, 0, 1<<30).Needs(batchOf(1)); err != nil || floats < 3*rows {
		t.Errorf("an input, its words and a result need %d floats, with the error %v", floats, err)
	}
}
