package domain

import (
	"math/rand/v2"
	"testing"

	"github.com/quern/quern/data"
	"github.com/quern/quern/tensor"
)

func wantClose(t *testing.T, what string, got, want *tensor.Tensor, tolerance float32) {
	t.Helper()
	if diff := got.Sub(want).Abs().Max().At(); !(diff <= tolerance*want.Abs().Max().At()) {
		t.Errorf("%s differs by %v:\n%v\nwant\n%v", what, diff, got, want)
	}
}

// pair returns two domains with three classes. The target has its own scale and offset
// for each feature. Unless signed, no feature is negative.
func pair(rows, width int, signed bool) (source, target data.Embeddings) {
	rng := rand.New(rand.NewPCG(uint64(rows), uint64(width)))
	centres := tensor.Randn(rng, 3, width)
	draw := func() data.Embeddings {
		f := data.Embeddings{Labels: make([]int, rows), Classes: []string{"ant", "bee", "cat"}}
		for i := range f.Labels {
			f.Labels[i] = i % 3
		}
		f.Vectors = centres.Gather(0, f.Labels).Add(tensor.Randn(rng, rows, width).Scale(0.7))
		return f
	}
	source, target = draw(), draw()
	target.Vectors = target.Vectors.Mul(tensor.Uniform(rng, 0.5, 2, width)).Add(tensor.Uniform(rng, 0, 2, width))
	if !signed {
		source.Vectors, target.Vectors = source.Vectors.Maximum(tensor.New()), target.Vectors.Maximum(tensor.New())
	}
	return source, target
}

func accuracy(predicted, labels []int) (percent float64) {
	for i, class := range predicted {
		if class == labels[i] {
			percent += 100 / float64(len(labels))
		}
	}
	return percent
}

func each(c Config, methods ...Method) (configs []Config) {
	for _, c.Method = range methods {
		configs = append(configs, c)
	}
	return configs
}
