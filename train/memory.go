package train

import (
	"fmt"

	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/work/sysmem"
)

// checkMemory refuses a batch that would crash the program, since Go cannot recover from that.
func (r *run) checkMemory() error {
	defer catch(new(error)) // the first step says better what is wrong with the model
	batch, shape := r.loader.BatchSize, r.loader.Data.Info().Shape
	if r.Group != nil {
		batch = (batch-1)/r.Group.Size() + 1
	}
	// A Sampler's batches are not known yet, and no network makes 20,000 values of each input.
	have := sysmem.Available()
	if r.Sampler != nil || 4*20_000*int64(batch)*int64(strided.Len(shape)) < have {
		return nil
	}
	m := sysmem.Measure(r.stepper.Model, shape)
	if batch <= m.Batch(have) {
		return nil
	}
	const gib = 1 << 30
	return fmt.Errorf("train: a batch of %d needs about %.1f GiB of memory, and this process may use %.1f GiB: the batch size can be at most %d",
		batch, float64(m.Fixed+int64(batch)*m.PerSample)/gib, float64(have)/gib, m.Batch(have))
}
