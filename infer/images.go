package infer

import (
	"context"
	"errors"
	"fmt"
	"image"

	"github.com/quern/quern/tensor"
)

// ErrNoPreprocess is the error for giving images to a model that does not say how
// to prepare them. [Model.WithPreprocess] says it.
var ErrNoPreprocess = errors.New("the model does not say how to preprocess images")

// An ImageError reports an image that could not be decoded or prepared.
type ImageError struct {
	Index int // among the call's images
	Err   error
}

func (e *ImageError) Error() string { return fmt.Sprintf("image %d: %v", e.Index, e.Err) }

func (e *ImageError) Unwrap() error { return e.Err }

// RunImages is [Model.Run] on images, prepared as in training. It serves models
// whose outputs are features or embeddings. Each output has a row for each image.
func (m *Model) RunImages(ctx context.Context, images ...image.Image) ([]*tensor.Tensor, error) {
	if len(images) == 0 {
		return nil, errors.New("there are no images")
	}
	return m.runImages(ctx, len(images), func(i int) (image.Image, error) { return images[i], nil })
}

// preparedFloats bounds the images that one call holds prepared at a time.
const preparedFloats = 1 << 22

func (m *Model) runImages(ctx context.Context, n int, imageAt func(int) (image.Image, error)) (_ []*tensor.Tensor, err error) {
	defer catch(&err)
	p := m.graph.Preprocess
	if p == nil {
		return nil, ErrNoPreprocess
	}
	if n == 0 {
		return nil, nil
	}
	// A model with a fixed batch runs a short one filled up with earlier images or zeros.
	size := m.graph.Inputs[0].Shape[0]
	fixed := size != Batch
	if !fixed {
		size = n
		if m.executor.Separable() {
			size = min(n, max(preparedFloats/p.Len(), 1))
		}
	}
	if size > max(m.limits.Workspace, defaultWorkspace)/4/p.Len() {
		return nil, fmt.Errorf("a batch of %d images does not fit in the workspace", size)
	}
	pixels := tensor.New(size, p.Height, p.Width, p.Channels)
	parts := make([][]*tensor.Tensor, len(m.graph.Outputs))
	for first := 0; first < n; first += size {
		count := min(size, n-first)
		for i := range count {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			img, err := imageAt(first + i)
			if err == nil {
				err = p.Apply(pixels.Data()[i*p.Len():][:p.Len()], img)
			}
			if err != nil {
				return nil, &ImageError{first + i, err}
			}
		}
		x := pixels.Permute(0, 3, 1, 2)
		if !fixed {
			x = x.Slice(0, 0, count)
		}
		outputs, err := m.Run(ctx, x)
		if err != nil {
			return nil, err
		}
		for k, y := range outputs {
			if y.Rank() == 0 || y.Dim(0) != x.Dim(0) {
				return nil, fmt.Errorf("output %q has shape %v, which is not a row for each of %d images", m.graph.Outputs[k], y.Shape(), x.Dim(0))
			}
			parts[k] = append(parts[k], y.Slice(0, 0, count))
		}
	}
	outputs := make([]*tensor.Tensor, len(parts))
	for k, rows := range parts {
		outputs[k] = tensor.Concat(0, rows...)
	}
	return outputs, nil
}
