package triplet

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
)

// A wholeSet mines triplets over the whole training set before each epoch. It is the
// run's sampler and loss, and also its model: that puts the embeddings which it mined
// from into the checkpoint, so that an epoch resumes with the same triplets.
type wholeSet struct {
	layers.Module
	Embeddings *tensor.Tensor `quern:"mining.embeddings"`
	Epoch      *tensor.Tensor `quern:"mining.epoch"` // that they were computed for, from 1

	set     data.Dataset
	labels  []int
	loss    Loss
	batches balanced
	groups  map[int]group // by anchor
}

func newWholeSet(ctx context.Context, embedder layers.Module, set data.Dataset, loss Loss, batches balanced) (*wholeSet, error) {
	labels, err := labelsOf(set)
	if err != nil {
		return nil, err
	}
	first, err := train.Outputs(ctx, embedder, data.Subset(set, []int{0}))
	if err != nil {
		return nil, err
	}
	return &wholeSet{
		Module: embedder, Embeddings: tensor.New(set.Len(), first.Dim(1)), Epoch: tensor.New(1),
		set: set, labels: labels, loss: loss, batches: batches,
	}, nil
}

func (w *wholeSet) Len() int { return w.batches.Steps }

// Batches fills each batch with anchors and their partners, up to the size of a
// balanced one, so that a step costs no more.
func (w *wholeSet) Batches(ctx context.Context, epoch int, rng *rand.Rand) ([][]int, error) {
	if w.Epoch.At(0) != float32(epoch+1) {
		embeddings, err := train.Outputs(ctx, w.Module, w.set)
		if err != nil {
			return nil, err
		}
		w.Embeddings.CopyFrom(embeddings)
		w.Epoch.Set(float32(epoch+1), 0)
	}
	plain, err := w.batches.Batches(ctx, epoch, rng)
	if err != nil {
		return nil, err
	}
	space := newSpace(w.Embeddings)
	batches := make([][]int, len(plain))
	w.groups = map[int]group{}
	for i, anchors := range plain {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		rng.Shuffle(len(anchors), func(i, j int) { anchors[i], anchors[j] = anchors[j], anchors[i] })
		anchors = anchors[:max(len(anchors)/(1+w.loss.Positives+w.loss.Negatives), 1)]
		for _, g := range w.loss.mine(space, w.labels, anchors) {
			w.groups[g.anchor] = g
			batches[i] = append(batches[i], g.rows()...)
		}
		slices.Sort(batches[i])
		batches[i] = slices.Compact(batches[i]) // anchors share hard partners
	}
	return batches, nil
}

// lossOf takes every mined group that lies whole in the batch.
func (w *wholeSet) lossOf(embeddings autograd.Value, batch data.Batch) autograd.Value {
	var groups []group
	for _, index := range batch.Indices {
		g, ok := w.groups[index]
		if !ok {
			continue
		}
		rows := g.rows()
		for i, index := range rows {
			rows[i] = slices.Index(batch.Indices, index)
		}
		if p := 1 + len(g.positives); !slices.Contains(rows, -1) {
			groups = append(groups, group{rows[0], rows[1:p], rows[p:]})
		}
	}
	return w.loss.over(embeddings, batch.Labels, groups)
}
