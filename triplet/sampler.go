package triplet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/work/meta"
)

// Balanced describes batches that hold equally many images of a few classes, so that
// every anchor has positives and negatives. The zero value gives 10 classes × 6 images.
type Balanced struct {
	// Classes is how many are in a batch; 0 means 10. If the set has fewer, each of them
	// gives more images instead.
	Classes int
	Images  int // of each class, or all that it has; 0 means 6
	Steps   int // batches in an epoch; 0 means the set's size over Classes × Images
}

// Sampler returns the sampler of such batches from set, for a data.Loader or for
// train.Config. Classes take turns whatever their size, and so do the images of a class.
func (b Balanced) Sampler(set data.Dataset) (data.Sampler, error) { return b.sampler(set) }

type balanced struct {
	Balanced
	labels []int
	rows   [][]int // of each class that has any
}

func (b Balanced) sampler(set data.Dataset) (balanced, error) {
	if b.Classes < 0 || b.Classes == 1 || b.Images < 0 || b.Images == 1 || b.Steps < 0 {
		return balanced{}, fmt.Errorf("triplet: a batch needs at least 2 Classes and 2 Images, and an epoch 1 step: got %+v", b)
	}
	if err := data.CheckLabels(set); err != nil {
		return balanced{}, fmt.Errorf("triplet: %w", err)
	}
	labels := data.Labels(set)
	rows := byClass(labels)
	if len(rows) < 2 || len(rows) == len(labels) {
		return balanced{}, errors.New("triplet: training needs two classes, and two images in one of them")
	}
	n := len(labels)
	b.Classes, b.Images = min(cmp.Or(b.Classes, 10), n), min(cmp.Or(b.Images, 6), n)
	size := int(min(int64(b.Classes)*int64(b.Images), int64(n)))
	if b.Classes > len(rows) {
		b.Classes, b.Images = len(rows), max(b.Images, size/len(rows))
	}
	b.Steps = cmp.Or(b.Steps, n/size)
	return balanced{b, labels, rows}, nil
}

func (b balanced) Len() int { return b.Steps }

func (b balanced) Batches(_ context.Context, _ int, rng *rand.Rand) ([][]int, error) {
	classes, images := shuffler{items: rng.Perm(len(b.rows))}, make([]shuffler, len(b.rows))
	for class, rows := range b.rows {
		images[class].items = slices.Clone(rows)
	}
	batches := make([][]int, b.Steps)
	for i := range batches {
		for _, class := range classes.draw(rng, b.Classes) {
			batches[i] = append(batches[i], images[class].draw(rng, b.Images)...)
		}
	}
	return batches, nil
}

// A shuffler gives out its items in a random order, and shuffles again when too few are left.
type shuffler struct{ items, left []int }

// draw returns n different items, or all. They are valid until the next draw.
func (d *shuffler) draw(rng *rand.Rand, n int) (drawn []int) {
	if n = min(n, len(d.items)); len(d.left) < n {
		rng.Shuffle(len(d.items), func(i, j int) { d.items[i], d.items[j] = d.items[j], d.items[i] })
		d.left = d.items
	}
	drawn, d.left = d.left[:n], d.left[n:]
	return drawn
}

// byClass lists the rows of each label that occurs, in the order of the labels.
func byClass(labels []int) [][]int {
	rows := meta.ByClass(labels)
	lists := make([][]int, 0, len(rows))
	for _, label := range slices.Sorted(maps.Keys(rows)) {
		lists = append(lists, rows[label])
	}
	return lists
}
