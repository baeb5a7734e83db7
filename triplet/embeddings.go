package triplet

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
)

// Embeddings are labelled vectors, compared by Euclidean distance. Of rows that are
// equally near, the first counts as nearer. A mistake in shapes panics.
type Embeddings struct {
	Vectors *tensor.Tensor // (samples, length)
	Labels  []int          // for each row, an index into Classes
	Classes []string
}

// Embed returns the flattened output of embedder for each sample of a labelled set. The
// embedder may be any module: a trained one, a frozen backbone, or layers.Identity for
// raw pixels.
func Embed(ctx context.Context, embedder layers.Module, set data.Dataset) (Embeddings, error) {
	labels, err := labelsOf(set)
	if err != nil {
		return Embeddings{}, err
	}
	vectors, err := train.Outputs(ctx, embedder, set)
	if err != nil {
		return Embeddings{}, err
	}
	vectors = vectors.Reshape(len(labels), -1)
	for i, sum := range vectors.Sum(1).Data() {
		if math.IsNaN(float64(sum)) || math.IsInf(float64(sum), 0) {
			return Embeddings{}, fmt.Errorf("triplet: the embedding of sample %d is not finite", i)
		}
	}
	return Embeddings{vectors, labels, slices.Clone(set.Info().Classes)}, nil
}

// Centres returns the mean of each class that has samples.
func (e Embeddings) Centres() Embeddings {
	e.check(e.Vectors, 1)
	classes := byClass(e.Labels)
	centres := Embeddings{Vectors: tensor.New(len(classes), e.Vectors.Dim(1)), Classes: e.Classes}
	for i, rows := range classes {
		centres.Vectors.Select(0, i).CopyFrom(e.Vectors.Gather(0, rows).Mean(0))
		centres.Labels = append(centres.Labels, e.Labels[rows[0]])
	}
	return centres
}

// Nearest returns the k rows that are nearest to each row of queries, nearest first. It
// returns all rows if there are fewer.
func (e Embeddings) Nearest(queries *tensor.Tensor, k int) [][]int {
	e.check(queries, k)
	nearest := make([][]int, queries.Dim(0))
	newSpace(e.Vectors).scan(queries, func(query int, distances []float32) {
		best := least{k: k}
		for row, d := range distances {
			best.offer(row, d)
		}
		nearest[query] = best.rows()
	})
	return nearest
}

// Classify returns, for each row of queries, the commonest label of its k nearest rows.
// A tie goes to the label with the nearest row.
func (e Embeddings) Classify(queries *tensor.Tensor, k int) []int {
	labels := make([]int, queries.Dim(0))
	for query, rows := range e.Nearest(queries, k) {
		votes := map[int]int{}
		for _, row := range rows {
			votes[e.Labels[row]]++
		}
		winner := slices.MaxFunc(rows, func(a, b int) int { return votes[e.Labels[a]] - votes[e.Labels[b]] })
		labels[query] = e.Labels[winner]
	}
	return labels
}

func (e Embeddings) check(queries *tensor.Tensor, k int) {
	switch {
	case e.Vectors.Rank() != 2 || e.Vectors.Dim(0) != len(e.Labels) || len(e.Labels) == 0:
		panic(fmt.Errorf("triplet: vectors of shape %v are not a row for each of %d labels", e.Vectors.Shape(), len(e.Labels)))
	case queries.Rank() != 2 || queries.Dim(1) != e.Vectors.Dim(1):
		panic(fmt.Errorf("triplet: queries of shape %v do not match vectors of shape %v", queries.Shape(), e.Vectors.Shape()))
	case k < 1:
		panic(fmt.Errorf("triplet: k is %d, want at least 1", k))
	}
}
