package program

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/onnx"
	"github.com/quern/quern/train"
)

// OpenThrough is Open for training on top of the frozen model at path, which it runs once: the
// inputs are the images' features. If path is empty, they are the images themselves.
func (r *Run) OpenThrough(ctx context.Context, path string, opts data.Options) (images, inputs *data.Sets) {
	if path == "" {
		images = Must(r.Open(ctx, opts))
		return images, images
	}
	model := LoadBackbone(path)
	backbone := Must(model.Features(""))
	opts.Preprocess = model.Preprocess()
	images = Must(r.Open(ctx, opts))
	embed := func(set data.Dataset) data.Dataset {
		if set == nil {
			return nil
		}
		r.Logf("running the backbone on %d images", set.Len())
		return Must(train.Embed(ctx, backbone, set))
	}
	return images, &data.Sets{Train: embed(images.Train), Validation: embed(images.Validation), Test: embed(images.Test)}
}

// LoadBackbone reads a .quern or .onnx model that takes images.
func LoadBackbone(path string) (model *infer.Model) {
	if strings.EqualFold(filepath.Ext(path), ".onnx") {
		model = Must(onnx.Load(path))
	} else {
		model = Must(infer.Load(path))
	}
	if model.Preprocess() == nil {
		Failf("%q does not say how to prepare images: record that with quern convert %[1]q backbone.quern --mean M --std S", path)
	}
	return model
}

// Resplit returns the data's own training and test parts, or else a seed's.
func Resplit(sets *data.Sets, seed uint64) (set, test data.Dataset) {
	if sets.All == nil {
		return sets.Train, sets.Test
	}
	return Split(sets.All, 0.2, seed)
}

// Split is data.Split with Check.
func Split(set data.Dataset, share float64, seed uint64) (rest, held data.Dataset) {
	rest, held, err := data.Split(set, share, seed)
	Check(err)
	return rest, held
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
