package data

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
)

// A Sampler chooses which samples share a batch.
type Sampler interface {
	// Len returns the number of batches in every epoch.
	Len() int

	// Batches returns each batch of an epoch, counted from 0, as indices into the data
	// set. It is called as the epoch starts or resumes. All that is random in it should
	// come from rng, which is the same for the same seed and epoch.
	Batches(ctx context.Context, epoch int, rng *rand.Rand) ([][]int, error)
}

// plan returns the samples of each batch of an epoch.
func (l Loader) plan(ctx context.Context, epoch int) ([][]int, error) {
	n, rng := l.Data.Len(), newRand(l.Seed, shuffling, epoch)
	if l.Sampler == nil {
		order := sequence(0, n)
		if l.Shuffle {
			rng.Shuffle(n, func(i, j int) { order[i], order[j] = order[j], order[i] })
		}
		return slices.Collect(slices.Chunk(order, l.BatchSize))[:l.Len()], nil
	}

	plan, err := l.Sampler.Batches(ctx, epoch, rng)
	if err != nil {
		return nil, err
	}
	if len(plan) != l.Len() {
		return nil, fmt.Errorf("the sampler gave %d batches, but its Len is %d", len(plan), l.Len())
	}
	for number, indices := range plan {
		if len(indices) == 0 || slices.Min(indices) < 0 || slices.Max(indices) >= n {
			return nil, fmt.Errorf("the sampler's batch %d is empty, or has an index outside 0 to %d", number, n-1)
		}
	}
	return plan, nil
}
