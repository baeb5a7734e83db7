package sysmem

import (
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// A Need estimates the bytes that training takes.
type Need struct {
	Fixed     int64 // for weights, their gradients, the optimiser's state and a checkpoint
	PerSample int64 // for each sample in a batch
}

// Measure runs net on one blank sample of the given shape, and leaves it unchanged.
// It panics as net does if that is the wrong shape.
func Measure(net layers.Module, shape []int) (n Need) {
	for _, p := range layers.Parameters(net) {
		if n.Fixed += 4 * int64(p.Value.Len()); !p.Frozen {
			n.Fixed += 4 * 4 * int64(p.Value.Len())
		}
	}
	tape := autograd.NewTape()
	net.Forward(tape.Input(tensor.New(slices.Concat([]int{1}, shape)...)), false)
	// The backward pass needs a few more values at its start, and the loader holds two batches.
	n.PerSample = tape.Bytes()*5/4 + 2*4*int64(strided.Len(shape))
	return n
}

// Batch returns the largest batch that fits in so many bytes, which may be 0.
func (n Need) Batch(bytes int64) int { return int(min(max(bytes-n.Fixed, 0)/n.PerSample, 1<<30)) }
