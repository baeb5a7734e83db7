package main

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"strconv"
	"unicode/utf8"

	"github.com/quern/quern/data"
	"github.com/quern/quern/data/sample"
	"github.com/quern/quern/search"
)

// buildIndex embeds the images in a folder or zip, or the sample if path is empty.
func buildIndex(ctx context.Context, path string, c search.Config) (*search.Index, error) {
	index, err := search.New(c)
	if err != nil {
		return nil, err
	}
	images, ids, err := openImages(ctx, path, data.Options{Preprocess: c.Embedder.Preprocess()})
	if err != nil {
		return nil, err
	}
	for batch, err := range (data.Loader{Data: images, BatchSize: 64}).Epoch(ctx, 0, 0) {
		if err != nil {
			return nil, err
		}
		outputs, err := c.Embedder.Run(ctx, batch.X)
		if err != nil {
			return nil, err
		}
		if err := index.Add(ids[batch.Indices[0]:][:len(batch.Indices)], outputs[0].Data()); err != nil {
			return nil, err
		}
	}
	return index, nil
}

func openImages(ctx context.Context, path string, opts data.Options) (images data.Dataset, ids []string, err error) {
	if path == "" {
		sets, err := sample.Open(ctx, opts)
		if err != nil {
			return nil, nil, err
		}
		for i := range sets.Train.Len() {
			ids = append(ids, fmt.Sprintf("%s/%d", sets.Train.Info().Classes[sets.Train.Label(i)], i))
		}
		return sets.Train, ids, nil
	}
	sets, err := data.OpenUnlabelled(ctx, path, opts)
	if err != nil {
		return nil, nil, err
	}
	for _, note := range sets.Notes {
		log.Print(note)
	}
	for i := range sets.All.Len() {
		// Clients see the ids, and need not learn where the server keeps its files.
		name, err := filepath.Rel(path, data.FileName(sets.All, i))
		if err != nil {
			return nil, nil, err
		}
		if name = filepath.ToSlash(name); !utf8.ValidString(name) { // as in zips from old systems
			name = strconv.Quote(name)
		}
		ids = append(ids, name)
	}
	return sets.All, ids, nil
}
