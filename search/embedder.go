package search

import (
	"context"
	"errors"
	"fmt"
	"image"
	"slices"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/metal/strided"
)

// describe returns the width of an embedder's vectors, and its digest.
func describe(embedder *infer.Model) (width int, digest string, err error) {
	if len(embedder.Classes()) > 0 {
		return 0, "", errors.New("the model gives class scores, not embeddings: its Features method returns an embedder")
	}
	shape := embedder.Outputs()[0].Shape
	if len(shape) < 2 || slices.Contains(shape[1:], infer.Batch) {
		return 0, "", fmt.Errorf("the embedder's output has shape %v, which is not a vector for each sample", shape)
	}
	digest, err = embedder.Digest()
	return strided.Len(shape[1:]), digest, err
}

// AddImages is [Index.Add] for the embeddings of images, one for each id.
func (x *Index) AddImages(ctx context.Context, ids []string, images ...image.Image) error {
	if len(ids) != len(images) {
		return fmt.Errorf("there are %d ids for %d images", len(ids), len(images))
	}
	if len(ids) == 0 {
		return nil
	}
	vectors, err := x.embed(ctx, images...)
	if err != nil {
		return err
	}
	return x.Add(ids, vectors)
}

// SearchImage is [Index.Search] for the embedding of an image.
func (x *Index) SearchImage(ctx context.Context, img image.Image, k int) ([]Match, error) {
	query, err := x.embed(ctx, img)
	if err != nil {
		return nil, err
	}
	return x.Search(ctx, query, k)
}

func (x *Index) embed(ctx context.Context, images ...image.Image) ([]float32, error) {
	if x.embedder == nil {
		return nil, errors.New("the index takes no images, since it was given no embedder")
	}
	outputs, err := x.embedder.RunImages(ctx, images...)
	if err != nil {
		return nil, err
	}
	return outputs[0].Data(), nil
}
