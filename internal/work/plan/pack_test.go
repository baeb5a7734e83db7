package plan

import (
	"testing"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/simd/simdtest"
	"github.com/quern/quern/tensor"
)

// A huge input shows whether a tiny weight was kept.
func TestDenormalWeightsAreFlushed(t *testing.T) {
	const huge, normal = 0x1p100, 0x1p-126
	conv := func(groups int) graph.Op { return graph.Conv{Window: window(0), Groups: groups} }
	for name, build := range map[string]func(b *builder, w float32){
		"convolution": func(b *builder, w float32) { b.Op(conv(1), "x", b.Weight(w, w, 2, 2, 1, 1)) },
		"depthwise":   func(b *builder, w float32) { b.Op(conv(2), "x", b.Weight(w, w, 2, 1, 1, 1)) },
		"linear": func(b *builder, w float32) {
			b.Op(graph.Linear{}, b.Op(graph.Reshape{To: graph.ShapeOf(-1, 2)}, "x"), b.Weight(w, w, 2, 2))
		},
		"folded scale": func(b *builder, w float32) {
			b.Op(graph.Mul, b.Op(conv(1), "x", b.Weight(w*1024, w*1024, 2, 2, 1, 1)), b.Weight(1.0/1024, 1.0/1024, 2, 1, 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simdtest.EachTier(t, func(t *testing.T) {
				for w, kept := range map[float32]bool{normal: true, -normal: true, normal / 2: false, -normal / 2: false} {
					b := newBuilder(1, 2, 1, 1)
					build(b, w)
					y := run(t, b.executor(t, 0, ample), tensor.Full(huge, 1, 2, 1, 1))[0].Data()
					if (y[0] != 0) != kept || y[1] != y[0] {
						t.Errorf("weights of %g give %v", w, y)
					}
				}
			})
		})
	}
}
