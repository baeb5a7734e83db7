package triplet

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/gradients/nearest"
	"github.com/quern/quern/tensor"
)

// Centres returns the mean of each class that has samples.
func Centres(e data.Embeddings) data.Embeddings {
	checkLabels(e)
	classes := byClass(e.Labels)
	centres := data.Embeddings{Vectors: tensor.New(len(classes), e.Vectors.Dim(1)), Classes: e.Classes, Backbone: e.Backbone}
	for i, rows := range classes {
		centres.Vectors.Select(0, i).CopyFrom(e.Vectors.Gather(0, rows).Mean(0))
		centres.Labels = append(centres.Labels, e.Labels[rows[0]])
	}
	return centres
}

// Nearest returns the k rows of e that are nearest to each row of queries, nearest first,
// or all if there are fewer. Of rows that are equally near, the first counts as nearer.
// It needs no labels.
func Nearest(e data.Embeddings, queries *tensor.Tensor, k int) [][]int {
	rows := make([][]int, queries.Dim(0))
	if e.Len() == 0 {
		return rows
	}
	checkQueries(e, queries, k)
	nearest.Centre(e.Vectors).Scan(queries, func(query int, scores []float32) { rows[query] = nearest.Top(scores, k) })
	return rows
}

// Classify returns, for each row of queries, the commonest label of its k nearest rows in e.
// A tie goes to the label with the nearest row.
func Classify(e data.Embeddings, queries *tensor.Tensor, k int) []int {
	checkLabels(e)
	labels := make([]int, queries.Dim(0))
	for query, rows := range Nearest(e, queries, k) {
		votes := map[int]int{}
		for _, row := range rows {
			votes[e.Labels[row]]++
		}
		winner := slices.MaxFunc(rows, func(a, b int) int { return votes[e.Labels[a]] - votes[e.Labels[b]] })
		labels[query] = e.Labels[winner]
	}
	return labels
}

func checkLabels(e data.Embeddings) {
	switch {
	case e.Len() == 0:
		panic(errors.New("triplet: the embeddings have no rows"))
	case e.Len() != len(e.Labels):
		panic(fmt.Errorf("triplet: vectors of shape %v are not a row for each of %d labels", e.Vectors.Shape(), len(e.Labels)))
	case slices.Contains(e.Labels, data.Unlabelled):
		panic(errors.New("triplet: a row has no label"))
	}
}

func checkQueries(e data.Embeddings, queries *tensor.Tensor, k int) {
	switch {
	case queries.Rank() != 2 || queries.Dim(1) != e.Vectors.Dim(1):
		panic(fmt.Errorf("triplet: queries of shape %v do not match vectors of shape %v", queries.Shape(), e.Vectors.Shape()))
	case k < 1:
		panic(fmt.Errorf("triplet: k is %d, want at least 1", k))
	}
}
