package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

var errEmpty = errors.New("train: the data set is empty")

// Evaluate measures a model on set, by its classes, several labels or numbers. The set must share the model's preprocessing and
// classes if it knows them, as an [*infer.Model] and any model that embeds a [data.Info] do.
// The preprocessing of such a model also counts when it comes first in a layers.Sequential.
// An output that is NaN is an error, which wraps [ErrDiverged].
func Evaluate(ctx context.Context, model layers.Module, set data.Dataset) (*Metrics, error) {
	if data.Empty(set) {
		return nil, errEmpty
	}
	m, info := new(Metrics), set.Info()
	if err := checkData(model, info); err != nil {
		return nil, err
	}
	err := eachOutput(ctx, model, set, func(scores *tensor.Tensor, b data.Batch) (err error) {
		if frozen, ok := model.(*infer.Model); ok && info.Meaning != data.Numbers {
			if scores, err = frozen.Logits(scores); err != nil {
				return fmt.Errorf("train: %w", err)
			}
		}
		if info.HasTargets() {
			err = m.AddTargets(info.Meaning, scores, b.Targets)
		} else {
			err = m.Add(scores, b.Labels)
		}
		if err != nil {
			return err
		}
		if k := slices.IndexFunc(m.results[m.Count()-len(b.Labels):], result.isNaN); k >= 0 {
			i := m.Count() - len(b.Labels) + k
			name := cmp.Or(data.FileName(set, i), fmt.Sprint("sample ", i))
			return fmt.Errorf("train: the model's output for %q is NaN or infinite: %w, or the data has a NaN", name, ErrDiverged)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Outputs returns the model's output for every sample of set, in order along the first
// axis: a classifier's logits, or an embedder's features. The set needs no labels.
func Outputs(ctx context.Context, model layers.Module, set data.Dataset) (*tensor.Tensor, error) {
	return collect(ctx, model, set, func(y *tensor.Tensor) *tensor.Tensor { return y })
}

// Embed returns the flattened [Outputs] of embedder, with the set's labels and targets.
// The embedder may be any module: a trained one, a frozen backbone, or layers.Identity for
// raw pixels. A frozen one becomes their Backbone. A value that is not finite is an error.
func Embed(ctx context.Context, embedder layers.Module, set data.Dataset) (data.Embeddings, error) {
	outputs, err := Outputs(ctx, embedder, set)
	if err != nil {
		return data.Embeddings{}, err
	}
	e := data.Embeddings{Vectors: outputs.Reshape(set.Len(), -1), Classes: slices.Clone(set.Info().Classes), Meaning: set.Info().Meaning}
	if i := slices.IndexFunc(e.Vectors.Sum(1).Data(), func(sum float32) bool { return !finite(float64(sum)) }); i >= 0 {
		return data.Embeddings{}, fmt.Errorf("train: the embedding of sample %d is not finite", i)
	}
	// A model that begins with the backbone must read 16-bit images as these were read.
	if m, ok := embedder.(*infer.Model); ok {
		if p := set.Info().Preprocess; p != nil && 0 < p.Range.White && p.Range.White < math.MaxUint16 {
			if embedder, err = m.WithPreprocess(p); err != nil {
				return data.Embeddings{}, err
			}
		}
	}
	e.Backbone, _ = embedder.(data.Backbone)
	e.Seen = data.SeenIn(set)
	if len(e.Classes) > 0 {
		e.Labels = data.Labels(set)
	}
	e.Targets, err = data.Targets(set)
	return e, err
}

// collect joins what reduce makes of each batch's output.
func collect(ctx context.Context, model layers.Module, set data.Dataset, reduce func(*tensor.Tensor) *tensor.Tensor) (*tensor.Tensor, error) {
	var all *tensor.Tensor
	err := eachOutput(ctx, model, set, func(y *tensor.Tensor, b data.Batch) error {
		if y = reduce(y); y.Rank() == 0 || y.Dim(0) != len(b.Indices) {
			return fmt.Errorf("train: an output of shape %v is not a row for each of %d samples", y.Shape(), len(b.Indices))
		}
		if all == nil {
			all = tensor.New(slices.Concat([]int{set.Len()}, y.Shape()[1:])...)
		}
		all.Slice(0, b.Indices[0], b.Indices[0]+y.Dim(0)).CopyFrom(y)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// eachOutput runs model over set in evaluation mode.
func eachOutput(ctx context.Context, model layers.Module, set data.Dataset, use func(*tensor.Tensor, data.Batch) error) (err error) {
	defer catch(&err)
	if err := simd.Err(); err != nil {
		return err
	}
	if data.Empty(set) {
		return errEmpty
	}
	if err := checkData(model, data.Info{Preprocess: set.Info().Preprocess}); err != nil {
		return err
	}
	loader := data.Loader{Data: set, BatchSize: evaluationBatch(set.Info().Shape)}
	frozen, ok := model.(*infer.Model)
	if !ok {
		return forward(ctx, model, loader, func(y autograd.Value, b data.Batch) error { return use(y.Tensor(), b) })
	}

	// A frozen model has packed weights and a plan, which a tape would not use.
	if in := frozen.Inputs(); len(in) > 0 && len(in[0].Shape) > 0 && in[0].Shape[0] > 0 {
		loader.BatchSize = in[0].Shape[0]
	}
	for batch, err := range loader.Epoch(ctx, 0, 0) {
		if err != nil {
			return err
		}
		outputs, err := frozen.Run(ctx, batch.X)
		if err != nil {
			return err
		}
		if err := use(outputs[0], batch); err != nil {
			return err
		}
	}
	return nil
}

// evaluationBatch returns a batch size that is efficient and needs little memory.
func evaluationBatch(shape []int) int {
	values := 1 << 21
	for _, d := range shape {
		values /= max(d, 1)
	}
	return min(max(values, 1), 128)
}

// forward runs model on each batch, in evaluation mode and without gradients.
func forward(ctx context.Context, model layers.Module, loader data.Loader, use func(autograd.Value, data.Batch) error) (err error) {
	defer catch(&err)
	tape := autograd.NewTape()
	tape.NoGrad = true
	for batch, err := range loader.Epoch(ctx, 0, 0) {
		if err != nil {
			return err
		}
		if err := use(model.Forward(tape.Input(batch.X), false), batch); err != nil {
			return err
		}
		tape.Reset()
	}
	return nil
}
