package triplet

import (
	"slices"

	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/gradients/nearest"
	"github.com/quern/quern/internal/work/meta"
)

// Retrieval says how well each sample finds those of its class among all the others.
// A sample that is alone in its class has nothing to find, and is not a query. Without
// any query, the rates are NaN.
type Retrieval struct {
	Queries int
	// PrecisionAt1 is the share of queries whose nearest neighbour is of their class.
	PrecisionAt1 float64
	// Recall has, for each k, the share with one of their class among the k nearest.
	Recall map[int]float64
	// MAPAtR is the mean average precision over a query's R nearest neighbours, where R
	// is the number of others in its class (Musgrave, Belongie and Lim, 2020).
	MAPAtR float64
}

// Retrieve searches e with each of its own rows, and measures recall at the given k.
func Retrieve(e data.Embeddings, ks ...int) Retrieval {
	ks = append([]int{1}, ks...)
	checkLabels(e)
	checkQueries(e, e.Vectors, slices.Min(ks))
	classes := meta.ByClass(e.Labels)
	r := Retrieval{Recall: map[int]float64{}}
	firstHits := make([]int, min(slices.Max(ks), len(e.Labels))) // queries by the rank of their first hit
	sorter := nearest.NewSorter(len(e.Labels))
	nearest.Centre(e.Vectors).Scan(e.Vectors, func(query int, scores []float32) {
		label := e.Labels[query]
		relevant := len(classes[label]) - 1
		if relevant == 0 {
			return
		}
		best := sorter.Top(scores, max(relevant, len(firstHits))+1)
		hits := 0
		for rank, row := range slices.DeleteFunc(best, func(row int) bool { return row == query }) {
			if e.Labels[row] != label {
				continue
			}
			if hits++; hits == 1 && rank < len(firstHits) {
				firstHits[rank]++
			}
			if rank < relevant {
				r.MAPAtR += float64(hits) / float64(rank+1) / float64(relevant)
			}
		}
		r.Queries++
	})

	for _, k := range ks {
		found := 0
		for _, n := range firstHits[:min(k, len(firstHits))] {
			found += n
		}
		r.Recall[k] = float64(found) / float64(r.Queries)
	}
	r.PrecisionAt1, r.MAPAtR = r.Recall[1], r.MAPAtR/float64(r.Queries)
	return r
}
