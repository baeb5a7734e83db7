package quantize

import (
	"context"
	"fmt"
	"slices"

	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/internal/work/frozen"
	"github.com/quern/quern/tensor"
)

// calibrate runs the float model on the samples, to learn how its values are distributed, and
// then rounds the layers' weights.
func (c *converter) calibrate(ctx context.Context, samples data.Dataset, layers []*graph.Value) error {
	watched := place(c.folded, layers).candidates()
	probe, err := c.Limits.Compile(&frozen.Model{Graph: c.folded.Cut(watched...)})
	if err != nil {
		return err
	}
	c.histograms = map[*graph.Value]*histogram{}
	for _, v := range watched {
		c.histograms[v] = new(histogram)
	}
	means := map[*graph.Value]*tensor.Tensor{} // of the layers' inputs
	for _, v := range layers {
		means[v.In[0]] = nil
	}
	calls := 0
	err = run(ctx, probe, samples, func(in, out []*tensor.Tensor) error {
		calls++
		for i, v := range watched {
			x := out[i].Data()
			if !c.histograms[v].add(x) {
				return fmt.Errorf("the model's value %q is NaN or infinite for these samples", v.Name)
			}
			if mean, ok := means[v]; mean != nil {
				simd.Affine(mean.Data(), mean.Data(), 1-1/float32(calls), 0)
				simd.Axpy(1/float32(calls), x, mean.Data())
			} else if ok {
				means[v] = out[i].Clone()
			}
		}
		c.OnProgress("calibrating", min(calls*in[0].Shape()[0], samples.Len()), samples.Len())
		return nil
	})
	if err != nil {
		return err
	}
	c.rounded = map[*graph.Value]rounded{}
	for _, v := range layers {
		if slices.ContainsFunc(v.In[1].Weight.Contiguous().Data(), func(w float32) bool { return !finite(w) }) {
			return fmt.Errorf("the weight %q holds NaN or infinity", v.In[1].Name)
		}
		x := v.In[0]
		if c.rounded[v], err = round(v, c.histograms[x].levels(nil).Scale, means[x]); err != nil {
			return err
		}
	}
	return ctx.Err()
}
