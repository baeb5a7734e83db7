package train

import (
	"fmt"
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/work/sysmem"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// A Memory estimates the bytes that training takes.
type Memory struct {
	Fixed     int64 // for weights, their gradients, the optimiser's state and a checkpoint
	PerSample int64 // for each sample in a batch
}

// MeasureMemory runs net on one blank sample of the given shape, and leaves it unchanged.
func MeasureMemory(net layers.Module, shape []int) (m Memory, err error) {
	defer catch(&err)
	for _, p := range layers.Parameters(net) {
		if m.Fixed += 4 * int64(p.Value.Len()); !p.Frozen {
			m.Fixed += 4 * 4 * int64(p.Value.Len())
		}
	}
	tape := autograd.NewTape()
	net.Forward(tape.Input(tensor.New(slices.Concat([]int{1}, shape)...)), false)
	// The backward pass needs a few more values at its start, and the loader holds two batches.
	m.PerSample = tape.Bytes()*5/4 + 2*4*int64(strided.Len(shape))
	return m, nil
}

// Batch returns the largest batch that fits in so many bytes, which may be 0.
func (m Memory) Batch(bytes int64) int { return int(min(max(bytes-m.Fixed, 0)/m.PerSample, 1<<30)) }

// checkMemory refuses a batch that would crash the program, since Go cannot recover from that.
func (r *run) checkMemory() error {
	batch, shape := r.loader.BatchSize, r.loader.Data.Info().Shape
	if r.Group != nil {
		batch = (batch-1)/r.Group.Size() + 1
	}
	// A Sampler's batches are not known yet, and no network makes 20,000 values of each input.
	have := sysmem.Available()
	if r.Sampler != nil || 4*20_000*int64(batch)*int64(strided.Len(shape)) < have {
		return nil
	}
	m, err := MeasureMemory(r.stepper.Model, shape)
	if err != nil || batch <= m.Batch(have) {
		return nil //nolint:nilerr // the first step says better what is wrong with the model
	}
	const gib = 1 << 30
	return fmt.Errorf("train: a batch of %d needs about %.1f GiB of memory, and this process may use %.1f GiB: the batch size can be at most %d",
		batch, float64(m.Fixed+int64(batch)*m.PerSample)/gib, float64(have)/gib, m.Batch(have))
}
