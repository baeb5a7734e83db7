package program

import (
	"context"
	"errors"

	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/train"
)

// OpenThrough is Open for training on top of the frozen model at path, which it runs once: the
// inputs are the images' features. If path is empty, they are the images themselves.
func (r *Run) OpenThrough(ctx context.Context, path string, opts data.Options) (images, inputs *data.Sets, err error) {
	if path == "" {
		images, err = r.Open(ctx, opts)
		return images, images, err
	}
	model, err := infer.Load(path)
	if err != nil {
		return nil, nil, err
	}
	if opts.Preprocess = model.Preprocess(); opts.Preprocess == nil {
		return nil, nil, errors.New("the backbone does not say how to prepare images: give quern convert its --mean and --std")
	}
	backbone, err := model.Features("")
	if err != nil {
		return nil, nil, err
	}
	if images, err = r.Open(ctx, opts); err != nil {
		return nil, nil, err
	}
	inputs = &data.Sets{Train: images.Train, Validation: images.Validation, Test: images.Test}
	for _, set := range []*data.Dataset{&inputs.Train, &inputs.Validation, &inputs.Test} {
		if *set != nil && err == nil {
			r.Logf("running the backbone on %d images", (*set).Len())
			*set, err = train.Embed(ctx, backbone, *set)
		}
	}
	return images, inputs, err
}

// Untrained returns the embedder that a trained one has to beat on set: features are scaled to
// length 1, and images shrunk to 32 pixels a side at most.
func Untrained(set data.Dataset) (name string, embedder layers.Module) {
	shape := set.Info().Shape
	if len(shape) == 1 {
		return "untuned backbone", layers.UnitLength{}
	}
	return "raw pixels", layers.AdaptiveAvgPool2d{Height: min(shape[1], 32), Width: min(shape[2], 32)}
}
