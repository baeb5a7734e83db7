// Package plots draws the examples' pictures, with package report.
package plots

import (
	"cmp"
	"fmt"
	"image"
	"math/rand/v2"
	"slices"

	"github.com/quern/quern/data"
	"github.com/quern/quern/ensemble"
	"github.com/quern/quern/internal/edges/program"
	"github.com/quern/quern/pretrain"
	"github.com/quern/quern/report"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
	"github.com/quern/quern/triplet"
)

// Classes draws boosting's class weights by round, and each class's test accuracy for the first
// member and both ensembles. Classes go from hard to easy by the first member's validation errors.
func Classes(weightsPath, accuracyPath string, boosted *ensemble.Model, first, boosting, average *train.Metrics) {
	hardness, order := boosted.Members[0].ClassErrors, make([]int, len(boosted.Classes))
	for class := range order {
		order[class] = class
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(hardness[b], hardness[a]) })
	series := func(name string, values []float64, scale, shift float64) report.Series {
		s := report.Series{Name: name}
		for _, class := range order {
			s.Values = append(s.Values, scale*values[class]+shift)
		}
		return s
	}
	var rounds []report.Series
	for i, m := range boosted.Members {
		rounds = append(rounds, series(fmt.Sprint("member ", i+1), m.ClassWeights, float64(len(order)), 0))
	}
	accuracy := func(name string, m *train.Metrics) report.Series { return series(name, m.ClassErrors(), -100, 100) }
	names := gather(boosted.Classes, order)
	program.Check(report.ByClass(weightsPath, "Class weights, from hard to easy", "weight (mean 1)", names, rounds...))
	program.Check(report.ByClass(accuracyPath, "Test accuracy, from hard to easy", "accuracy (%)", names,
		accuracy("first member", first), accuracy("class boosting", boosting), accuracy("plain average", average)))
}

// Weighting shows a few images of set, whole and as the first stage sees them.
func Weighting(path string, set data.Dataset) {
	p, count := set.Info().Preprocess, min(5, set.Len())
	images := tensor.New(count, p.Height, p.Width, p.Channels)
	for i := range count {
		program.Check(set.Read(i*set.Len()/count, images.Select(0, i).Data()))
	}
	var rows [3][]report.Picture
	for row, background := range [...]float64{1, 0.5, 0} {
		weighed := program.Must(pretrain.Weigh(images.Permute(0, 3, 1, 2), p, background))
		for i := range count {
			pixels := weighed.Select(0, i).Permute(1, 2, 0).Contiguous().Data()
			rows[row] = append(rows[row], report.Picture{Image: p.Image(pixels), Caption: [...]string{"whole", "bgcnn", "ctcnn"}[row]})
		}
	}
	program.Check(report.Sheet(path, "Images before and after weighting", rows[:]...))
}

// Embedding draws up to 2,000 test images as points.
func Embedding(path string, test data.Embeddings) {
	rows := pick(test.Len(), 2000)
	points := sammon(test.Vectors.Gather(0, rows))
	program.Check(report.Scatter(path, "Test images in the embedding, flattened by Sammon's mapping", points, gather(test.Labels, rows), test.Classes))
}

// Neighbours shows a few test images beside the training images whose embeddings are nearest.
func Neighbours(path string, sets *data.Sets, gallery, test data.Embeddings) {
	queries := pick(test.Len(), 8)
	sheet := make([][]report.Picture, len(queries))
	for i, nearest := range triplet.Nearest(gallery, test.Vectors.Gather(0, queries), 8) {
		set := sets.Test
		for _, j := range slices.Insert(nearest, 0, queries[i]) {
			label := set.Label(j)
			sheet[i] = append(sheet[i], report.Picture{Image: picture(set, j), Caption: test.Classes[label], Marked: label != test.Labels[queries[i]]})
			set = sets.Train
		}
	}
	program.Check(report.Sheet(path, "Test images (left) and their nearest neighbours; other classes are framed", sheet...))
}

// pick returns up to k of n rows at random.
func pick(n, k int) []int { return rand.New(rand.NewPCG(0, 1)).Perm(n)[:min(n, k)] }

func gather[T any](values []T, indices []int) (picked []T) {
	for _, i := range indices {
		picked = append(picked, values[i])
	}
	return picked
}

func picture(set data.Dataset, i int) image.Image {
	prepare := set.Info().Preprocess
	values := make([]float32, prepare.Len())
	program.Check(set.Read(i, values))
	return prepare.Image(values)
}
