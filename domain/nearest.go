package domain

import (
	"github.com/quern/quern/autograd"
	"github.com/quern/quern/tensor"
)

// nearest scores each class by the closeness of its nearest row. For a given x,
// x·r - |r|²/2 orders the rows r as their distances do, and is one matrix product.
type nearest []neighbours

type neighbours struct{ Rows, Bias *tensor.Tensor }

func newNearest(x *tensor.Tensor, labels []int, classes int) nearest {
	n := make(nearest, classes)
	for class, indices := range byClass(labels, classes) {
		rows := x.Gather(0, indices)
		n[class] = neighbours{rows, rows.Mul(rows).Sum(1).Scale(-0.5)}
	}
	return n
}

func (n nearest) Forward(x autograd.Value, _ bool) autograd.Value {
	tape, scores := x.Tape(), make([]autograd.Value, len(n))
	for class, c := range n {
		scores[class] = autograd.Linear(x, tape.Input(c.Rows), tape.Input(c.Bias), autograd.Epilogue{}).Max(1).Unsqueeze(1)
	}
	return autograd.Concat(1, scores...)
}

// byClass lists the indices of each class's labels.
func byClass(labels []int, classes int) [][]int {
	indices := make([][]int, classes)
	for i, label := range labels {
		indices[label] = append(indices[label], i)
	}
	return indices
}
