package domain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/work/resume"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
	"github.com/quern/quern/train/checkpoint"
)

// AdaptConfig holds the settings of [Adapt].
type AdaptConfig struct {
	Config

	// Checkpoint names a file that receives the features so far: every five minutes, and when Adapt
	// is cancelled or fails. Resume continues from it; without that, finding one is an error.
	Checkpoint string
	Resume     bool
	Tags       map[string]string // kept in the checkpoint, for [ReadTags]

	// OnImages, if set, is called as the backbone runs over both domains.
	OnImages func(done, total int)
}

// Adapt is [Fit] for images, which are opened with the preprocessing of a [Backbone].
func Adapt(ctx context.Context, backbone *infer.Model, source, target data.Dataset, config AdaptConfig) (*Model, error) {
	_, err := config.resolved()
	switch {
	case err != nil:
		return nil, err
	case backbone == nil:
		return nil, errors.New("domain: there is no backbone")
	case data.Empty(target):
		return nil, errors.New("domain: the target is empty")
	}
	if err := data.CheckLabels(source); err != nil {
		return nil, fmt.Errorf("domain: in the source, %w", err)
	}
	x := &extraction{AdaptConfig: config, backbone: backbone, sets: [2]data.Dataset{source, target}, savedAt: time.Now()}
	if err := x.open(); err != nil {
		return nil, fmt.Errorf("domain: %w", err)
	}
	model, err := x.fit(ctx)
	if err != nil {
		return nil, cmp.Or(x.save(), err)
	}
	return model, nil
}

// An extraction holds the features of the source's images and then the target's, as far as they are done.
type extraction struct {
	AdaptConfig
	backbone *infer.Model
	sets     [2]data.Dataset

	settings    checkpoint.Settings
	features    *tensor.Tensor
	done, saved int // rows
	savedAt     time.Time
}

func (x *extraction) fit(ctx context.Context) (*Model, error) {
	// A resumed run has the same parts, and so the same batches and the same bits.
	const part = 512
	n, total := x.sets[0].Len(), x.features.Dim(0)
	for x.done < total {
		set, first := x.sets[0], x.done
		if first >= n {
			set, first = x.sets[1], first-n
		}
		e, err := train.Embed(ctx, x.backbone, data.Slice(set, first, min(first+part, set.Len())))
		if err != nil {
			return nil, err
		}
		x.features.Slice(0, x.done, x.done+e.Len()).CopyFrom(e.Vectors)
		if x.done += e.Len(); x.OnImages != nil {
			x.OnImages(x.done, total)
		}
		if time.Since(x.savedAt) > resume.Interval {
			if err := x.save(); err != nil {
				return nil, err
			}
		}
	}
	// The model must read 16-bit images as the target's were read.
	backbone, err := x.backbone.WithPreprocess(x.sets[1].Info().Preprocess)
	if err != nil {
		return nil, err
	}
	source := data.Embeddings{Vectors: x.features.Slice(0, 0, n), Labels: data.Labels(x.sets[0]), Classes: x.sets[0].Info().Classes, Seen: data.SeenIn(x.sets[0])}
	return Fit(ctx, source, data.Embeddings{Vectors: x.features.Slice(0, n, total), Backbone: backbone}, x.Config)
}

// docs/format.md specifies it.
var checkpointFormat = checkpoint.Format{Name: "adapt", Version: 1}

type record struct {
	Settings checkpoint.Settings `json:"settings"`
	Tags     map[string]string   `json:"tags"`
}

// ReadTags returns the [AdaptConfig.Tags] of the run whose checkpoint is at path.
func ReadTags(path string) (map[string]string, error) {
	var saved record
	_, err := checkpointFormat.Load(path, &saved, math.MaxInt32)
	return saved.Tags, err
}

// open makes room for the features, and restores those of the run to resume.
func (x *extraction) open() error {
	shape := x.backbone.Outputs()[0].Shape
	if len(shape) != 2 || shape[1] < 1 {
		return fmt.Errorf("the backbone's output has shape %v, and Backbone makes that a row for each image", shape)
	}
	x.features = tensor.New(x.sets[0].Len()+x.sets[1].Len(), shape[1])
	if x.Checkpoint == "" {
		return nil
	}
	if err := x.describe(); err != nil {
		return err
	}
	switch info, err := os.Stat(x.Checkpoint); {
	case errors.Is(err, os.ErrNotExist), err == nil && info.Size() == 0:
		return nil
	case err != nil:
		return err
	case !x.Resume:
		return fmt.Errorf("%s exists: set Resume to continue its run, or choose another Checkpoint", x.Checkpoint)
	}
	var saved record
	tensors, err := checkpointFormat.Load(x.Checkpoint, &saved, x.features.Len())
	if err != nil {
		return fmt.Errorf("cannot resume: %w", err)
	}
	if changes := x.settings.Changes(saved.Settings); changes != "" {
		return fmt.Errorf("cannot resume from %s: the run has changed: %s", x.Checkpoint, changes)
	}
	rows := tensors["features"]
	if rows == nil || rows.Rank() != 2 || rows.Dim(0) > x.features.Dim(0) || rows.Dim(1) != shape[1] {
		return fmt.Errorf("cannot resume from %s: its features do not fit the data", x.Checkpoint)
	}
	x.done, x.saved = rows.Dim(0), rows.Dim(0)
	x.features.Slice(0, 0, x.done).CopyFrom(rows)
	return nil
}

// describe lists what decides the features. The method does not, and so may change.
func (x *extraction) describe() error {
	digest, err := x.backbone.Digest()
	x.settings = checkpoint.Settings{"the backbone": fmt.Sprintf("(%.12s)", digest)}
	for i, name := range []string{"the source", "the target"} {
		sum, failure := data.Checksum(x.sets[i])
		x.settings[name], err = fmt.Sprintf("%d images (%.12s)", x.sets[i].Len(), sum), cmp.Or(err, failure)
	}
	return err
}

func (x *extraction) save() error {
	if x.Checkpoint == "" || x.done == x.saved {
		return nil
	}
	x.saved, x.savedAt = x.done, time.Now()
	err := checkpointFormat.Save(x.Checkpoint, record{x.settings, x.Tags}, map[string]*tensor.Tensor{"features": x.features.Slice(0, 0, x.done)})
	if err != nil {
		return fmt.Errorf("domain: checkpoint: %w", err)
	}
	return nil
}
