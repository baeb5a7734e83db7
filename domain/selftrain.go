package domain

import (
	"cmp"
	"context"
	"slices"

	"github.com/quern/quern/internal/work/meta"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// selfTrain fits classifier again in five rounds, on the source and on the surest tenth,
// two tenths, and so on, of the target under its own labels. Each class gives that share
// of its own rows, or the easy classes would give them all. Each round chooses afresh,
// so a mistake can be undone.
func (s *space) selfTrain(ctx context.Context, r *regression, classifier *layers.Linear) error {
	for tenths := 1; tenths <= 5; tenths++ {
		scores, err := apply(ctx, layers.Sequential{classifier, layers.LogSoftmax{}}, s.target)
		if err != nil {
			return err
		}
		chosen, guesses := surest(scores, tenths)
		if err := r.minimize(ctx, classifier.Weight.Value, slices.Concat(s.labels, guesses), s.source, s.target.Gather(0, chosen)); err != nil {
			return err
		}
	}
	return nil
}

// surest returns some tenths, rounded up, of the rows that each class wins, and their classes.
func surest(scores *tensor.Tensor, tenths int) (chosen, classes []int) {
	confidence, wins := scores.Max(1).Data(), meta.ByClass(scores.ArgMax(1))
	for class := range scores.Dim(1) {
		rows := wins[class]
		slices.SortStableFunc(rows, func(a, b int) int { return cmp.Compare(confidence[b], confidence[a]) })
		for _, i := range rows[:(len(rows)*tenths+9)/10] {
			chosen, classes = append(chosen, i), append(classes, class)
		}
	}
	return chosen, classes
}
