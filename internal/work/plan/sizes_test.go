package plan

import (
	"strings"
	"testing"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/arrays/graph/graphtest"
	"github.com/quern/quern/internal/simd/simdtest"
)

func openBuilder(channels int) *builder {
	b := newBuilder(1, channels, graphtest.Height, graphtest.Width)
	b.Graph().Usual = map[string]int{"height": 40, "width": 36}
	return b
}

// Every fusion is made once, for the usual size, and serves sizes at which it would not have been chosen.
func TestFusionsServeAnySize(t *testing.T) {
	const c = 16
	halve, strided := graph.Pool{Kernel: [2]int{2, 2}, Window: window(0)}, window(1)
	halve.Stride, strided.Stride = halve.Kernel, halve.Kernel
	for name, test := range map[string]struct {
		build func(b *builder)
		steps string
	}{
		"Winograd and a residual": {func(b *builder) {
			b.Op(graph.ReLU, b.Op(graph.Add, b.norm(b.conv("x", c, c, 3, 1), c), "x"))
		}, "filter"},
		"pair": {func(b *builder) {
			b.Op(graph.Conv{Window: strided, Groups: 96}, b.Op(graph.SiLU, b.conv("x", c, 96, 1, 0)), b.Weight(-1, 1, 96, 1, 3, 3))
		}, "pair"},
		"gate": {func(b *builder) { b.conv(b.gated(b.conv("x", c, c, 3, 1)), c, c, 1, 0) }, "filter max prepared"},
		"shuffle": {func(b *builder) {
			x, tail := b.conv("x", c, c, 1, 0), b.Graph().Inputs[0].Shape[2:]
			x = b.Op(graph.Permute{Axes: []int{0, 2, 1, 3, 4}}, b.Op(graph.Reshape{To: append(graph.ShapeOf(-1, 2, c/2), tail...)}, x))
			b.conv(b.Op(join, b.Op(graph.Reshape{To: append(graph.ShapeOf(-1, c), tail...)}, x), "x"), 2*c, c, 1, 0)
		}, "filter prepared"},
		"pooling first": {func(b *builder) {
			b.Op(halve, b.conv(b.Op(graph.Resize{Axis: 3, Scale: 2, Align: "half_pixel"}, b.conv("x", c, c, 2, 1)), c, c, 1, 0))
		}, "filter resize avg_pool filter"},
	} {
		t.Run(name, func(t *testing.T) {
			simdtest.EachTier(t, func(t *testing.T) {
				b := openBuilder(c)
				test.build(b)
				e := b.executor(t, 0, ample)
				if got := stepsAt(e, e.UsualSizes(1)); got != test.steps || !e.Separable() {
					t.Errorf("steps are %q, want %q; separable is %v", got, test.steps, e.Separable())
				}
				for _, sizes := range [][]int{{2, 40, 36}, {1, 1, 1}, {3, 1, 9}, {5, 7, 1}, {2, 2, 3}, {1, 45, 17}} {
					b.compare(t, e, b.input(sizes...))
				}
			})
		})
	}
}

// The two branches agree at even sizes alone.
func TestResidualThatFitsOnlySomeSizes(t *testing.T) {
	b, halve, strided := openBuilder(4), graph.Pool{Kernel: [2]int{2, 2}, Window: window(0)}, window(1)
	halve.Stride, strided.Stride = halve.Kernel, halve.Kernel
	b.Op(graph.Add, b.Op(halve, "x"), b.Op(graph.Conv{Window: strided, Groups: 1}, "x", b.Weight(-1, 1, 4, 4, 3, 3)))
	e := b.executor(t, 0, ample)
	if got := stepsAt(e, e.UsualSizes(1)); got != "avg_pool filter" {
		t.Errorf("steps are %q", got)
	}
	b.compare(t, e, b.input(2, 6, 8))
	for sizes, want := range map[Sizes]string{
		{open: [graph.MaxOpen]int{300, 7, 8}}: "add: shapes [300 4 3 4] and [300 4 4 4] do not broadcast",
		{open: [graph.MaxOpen]int{1, 3, 8}}:   "cannot add shape [1 4 1 4] to the result [1 4 2 4]",
	} {
		if _, _, err := e.Needs(sizes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func TestCacheKeepsWhatWasUsedLast(t *testing.T) {
	for _, slots := range []int{1, maxSlots / 10, 2 * maxSlots} {
		c := cache{schedules: map[Sizes]*schedule{}}
		for n := range 3 * maxSchedules {
			c.put(batchOf(n), &schedule{slots: slots})
			if c.get(batchOf(0)) == nil || c.get(batchOf(n)) == nil || c.get(batchOf(max(n-1, 0))) == nil {
				t.Fatalf("a schedule in use was dropped for number %d", n)
			}
		}
		if want := min(max(maxSlots/slots, minSchedules), maxSchedules); len(c.schedules) != want {
			t.Errorf("%d schedules of %d slots are kept, want %d", len(c.schedules), slots, want)
		}
	}
}
