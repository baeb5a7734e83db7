package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"unicode/utf8"

	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/report"
	"github.com/quern/quern/search"
	"github.com/quern/quern/triplet"
)

// save writes the model, the gallery's index and the plots.
func (x *experiment) save(c *triplet.Model, r results) error {
	path := func(name string) string { return filepath.Join(x.flags.Out, name) }
	model, err := c.Freeze()
	if err != nil {
		return err
	}
	return errors.Join(
		model.Save(path("model.quern")),
		x.saveIndex(path("images.index"), model, r.gallery),
		x.plotEmbedding(path("embedding.png"), r.test),
		x.plotNeighbours(path("neighbours.png"), r.gallery, r.test),
	)
}

func (x *experiment) saveIndex(path string, model *infer.Model, gallery data.Embeddings) error {
	embedder, err := model.Features(triplet.Layer)
	if err != nil {
		return err
	}
	index, err := search.New(search.Config{Embedder: embedder})
	if err != nil {
		return err
	}
	ids := make([]string, len(gallery.Labels))
	for i, label := range gallery.Labels {
		ids[i] = cmp.Or(data.FileName(x.gallery.images, i), fmt.Sprintf("%s/%d", gallery.Classes[label], i))
		if !utf8.ValidString(ids[i]) { // an id is text, and a file's name need not be
			ids[i] = strconv.Quote(ids[i])
		}
	}
	if err := index.Add(ids, gallery.Vectors.Data()); err != nil {
		return err
	}
	return index.Save(path)
}

func (x *experiment) plotEmbedding(path string, test data.Embeddings) error {
	rows := x.pick(len(test.Labels), 2000)
	labels := make([]int, len(rows))
	for i, row := range rows {
		labels[i] = test.Labels[row]
	}
	return report.Scatter(path, "Test images in the embedding, flattened by Sammon's mapping", flatten(test.Vectors.Gather(0, rows)), labels, test.Classes)
}

func (x *experiment) plotNeighbours(path string, gallery, test data.Embeddings) error {
	queries := x.pick(len(test.Labels), 8)
	var sheet [][]report.Picture
	for i, nearest := range triplet.Nearest(gallery, test.Vectors.Gather(0, queries), 8) {
		query, err := picture(x.test.images, queries[i])
		if err != nil {
			return err
		}
		row := []report.Picture{query}
		for _, j := range nearest {
			neighbour, err := picture(x.gallery.images, j)
			if err != nil {
				return err
			}
			neighbour.Marked = neighbour.Caption != query.Caption
			row = append(row, neighbour)
		}
		sheet = append(sheet, row)
	}
	return report.Sheet(path, "Test images (left) and their nearest neighbours; other classes are framed", sheet...)
}

// pick returns up to k of n rows at random.
func (x *experiment) pick(n, k int) []int {
	return rand.New(rand.NewPCG(x.flags.Seed, 1)).Perm(n)[:min(n, k)]
}

func picture(set data.Dataset, i int) (report.Picture, error) {
	info := set.Info()
	values := make([]float32, info.Preprocess.Len())
	err := set.Read(i, values)
	return report.Picture{Image: info.Preprocess.Image(values), Caption: info.Classes[set.Label(i)]}, err
}
