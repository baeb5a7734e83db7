package domain

import (
	"github.com/quern/quern/autograd"
	"github.com/quern/quern/internal/gradients/nearest"
	"github.com/quern/quern/internal/work/meta"
	"github.com/quern/quern/tensor"
)

// neighbours scores each class by the closeness of its nearest row. Every class needs one.
type neighbours []nearest.Set

func newNeighbours(x *tensor.Tensor, labels []int, classes int) neighbours {
	n := make(neighbours, classes)
	for class, indices := range meta.ByClass(labels) {
		n[class] = nearest.New(x.Gather(0, indices))
	}
	return n
}

func (n neighbours) Forward(x autograd.Value, _ bool) autograd.Value {
	scores := make([]autograd.Value, len(n))
	for class, rows := range n {
		scores[class] = rows.Forward(x).Max(1).Unsqueeze(1)
	}
	return autograd.Concat(1, scores...)
}
