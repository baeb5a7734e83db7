package triplet

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/tensor"
)

func BenchmarkNeighbours(b *testing.B) {
	for _, width := range []int{32, 784} {
		e := data.Embeddings{Vectors: tensor.Randn(rand.New(rand.NewPCG(1, 0)), 3000, width), Labels: make([]int, 3000)}
		for i := range e.Labels {
			e.Labels[i] = i % 10
		}
		for name, f := range map[string]func(){
			"Classify": func() { Classify(e, e.Vectors, 5) },
			"Retrieve": func() { Retrieve(e) },
			"Loss":     func() { Loss{}.Loss(autograd.NewTape().Input(e.Vectors.Slice(0, 0, 60)), e.Labels[:60]) },
		} {
			b.Run(fmt.Sprintf("%s/width=%d", name, width), func(b *testing.B) {
				for b.Loop() {
					f()
				}
			})
		}
	}
}
