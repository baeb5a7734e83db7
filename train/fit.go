package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
)

// checkpointInterval bounds the work that a kill in a long epoch can lose.
const checkpointInterval = 5 * time.Minute

// Fit trains model on set, in place, and returns the epochs that it finished, also
// along with an error. If ctx is cancelled, it ends the current step, writes the
// checkpoint and returns the context's error. A loss that is not finite is an error
// that names the step, wraps [ErrDiverged] and leaves the checkpoint as it was.
//
// Batch normalisation cannot train on a single sample, so an epoch's last batch is
// left out if that is all it holds. It is another sample each time.
func Fit(ctx context.Context, model layers.Module, set data.Dataset, config Config) (History, error) {
	r, err := newRun(model, set, config.withDefaults())
	if err != nil {
		return nil, err
	}
	if r.Checkpoint != "" {
		if err := r.openCheckpoint(); err != nil {
			return nil, err
		}
	}
	err = r.train(ctx)
	if err != nil && !errors.Is(err, ErrDiverged) {
		// A failure to save matters more: the caller would otherwise count on resuming.
		err = cmp.Or(r.save(), err)
	}
	if err != nil && !errors.Is(err, Stop) {
		return r.History, err
	}
	if r.History.Best().Number > 0 && r.Patience > 0 {
		copyState(r.weights, r.best)
	}
	return r.History, nil
}

// A run is the state of one call of Fit.
type run struct {
	Config
	position
	loader  data.Loader
	stepper Stepper
	weights map[string]*tensor.Tensor // the model's own
	best    map[string]*tensor.Tensor // with Patience, their copy from the best epoch
	logits  *tensor.Tensor
	hits    int // in the current batch

	settings map[string]string
	savedAt  time.Time
	unsaved  bool // whether the run is ahead of its checkpoint, and in a state to resume from
}

// A position says how far a run has come. With the seed, it fixes every batch to follow.
type position struct {
	History History `json:"history"`
	Batches int     `json:"batches"` // of the unfinished epoch, as are the sums below
	Samples int     `json:"samples"`
	Hits    int     `json:"hits"`
	LossSum float64 `json:"loss_sum"`
}

func newRun(model layers.Module, set data.Dataset, c Config) (_ *run, err error) {
	defer catch(&err)
	if err := cmp.Or(simd.Err(), c.validate(set)); err != nil {
		return nil, err
	}
	if c.Loss == nil && len(set.Info().Classes) == 0 {
		return nil, errUnlabelled
	}
	params := layers.Parameters(model)
	if !slices.ContainsFunc(params, func(p *autograd.Param) bool { return !p.Frozen }) {
		return nil, errors.New("train: the model has no parameters to train: they are all frozen, or in unexported fields")
	}

	r := &run{Config: c, weights: layers.State(model)}
	r.loader = data.Loader{
		Data: set, BatchSize: min(c.BatchSize, set.Len()), Shuffle: true, Seed: c.Seed, Augment: c.Augment,
		DropLast: set.Len()%c.BatchSize == 1, Sampler: c.Sampler,
	}
	r.stepper = Stepper{Model: model, Optimizer: optim.New(params, c.Optimizer), Loss: c.Loss, ClipNorm: c.ClipNorm, Seed: c.Seed}
	if c.Loss == nil {
		r.stepper.Loss = r.countHits(c.crossEntropy())
	}
	if c.Patience > 0 {
		r.best = maps.Clone(r.weights)
		for name, t := range r.best {
			r.best[name] = t.Clone()
		}
	}
	return r, nil
}

func (r *run) steps() int { return r.Epochs * r.loader.Len() }

func (r *run) train(ctx context.Context) error {
	for len(r.History) < r.Epochs && !r.stalled() {
		for batch, err := range r.loader.Epoch(ctx, len(r.History), r.Batches) {
			if err := cmp.Or(ctx.Err(), err); err != nil {
				return err
			}
			if err := r.step(batch); err != nil {
				return err
			}
		}
		if err := r.endEpoch(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) stalled() bool {
	return r.Patience > 0 && len(r.History)-r.History.Best().Number >= r.Patience
}

func (r *run) step(batch data.Batch) error {
	if r.Schedule != nil {
		r.stepper.Optimizer.SetRateFactor(r.Schedule(r.stepper.Steps, r.steps()))
	}
	if r.Transform != nil {
		r.Transform(len(r.History)+1, batch)
	}
	loss, err := r.stepper.Step(batch)
	if err != nil {
		r.unsaved = false // half a step may have moved the running statistics
		return err
	}
	n := batch.X.Dim(0)
	r.unsaved = true
	r.Batches++
	r.Samples += n
	r.Hits += r.hits
	r.LossSum += float64(loss * float64(n)) // the conversion forbids a fused multiply-add

	if r.Checkpoint != "" && time.Since(r.savedAt) > checkpointInterval {
		if err := r.save(); err != nil {
			return err
		}
	}
	if r.OnStep == nil {
		return nil
	}
	return r.OnStep(Progress{
		Epoch: len(r.History) + 1, Epochs: r.Epochs, Step: r.stepper.Steps, Steps: r.steps(),
		Samples: n, Loss: r.LossSum / float64(r.Samples),
	})
}

func (r *run) endEpoch(ctx context.Context) error {
	if err := r.checkFinite(); err != nil {
		return err
	}
	e := Epoch{Number: len(r.History) + 1, Loss: r.LossSum / float64(r.Samples), Accuracy: float64(r.Hits) / float64(r.Samples)}
	if r.Validation != nil {
		score, err := r.validationScore(ctx)
		if err != nil {
			return err
		}
		if !finite(score.Loss) {
			return diverged(fmt.Sprintf("the validation loss is %v", score.Loss), r.stepper.Steps)
		}
		e.Validation = &score
	}
	r.position, r.unsaved = position{History: append(r.History, e)}, true
	if r.Patience > 0 && r.History.Best().Number == e.Number {
		copyState(r.best, r.weights)
	}
	if err := r.save(); err != nil || r.OnEpoch == nil {
		return err
	}
	return r.OnEpoch(e)
}

// validationScore uses the custom loss if there is one, as the outputs may then not be logits.
func (r *run) validationScore(ctx context.Context) (Score, error) {
	if r.Score != nil {
		return r.Score(ctx, r.Validation)
	}
	if r.Loss == nil {
		m, err := Evaluate(ctx, r.stepper.Model, r.Validation)
		if err != nil {
			return Score{}, err
		}
		return Score{Loss: m.Loss(), Accuracy: m.Accuracy()}, nil
	}
	var sum float64
	loader := data.Loader{Data: r.Validation, BatchSize: r.BatchSize}
	err := forward(ctx, r.stepper.Model, loader, func(output autograd.Value, b data.Batch) error {
		sum += float64(r.Loss(output, b).Item()) * float64(b.X.Dim(0))
		return nil
	})
	return Score{Loss: sum / float64(r.Validation.Len())}, err
}

// countHits returns loss, extended to count the batch's right answers in r.hits.
func (r *run) countHits(loss Loss) Loss {
	return func(logits autograd.Value, b data.Batch) autograd.Value {
		value := loss(logits, b)
		if r.logits == nil || r.logits.Dim(0) < len(b.Labels) {
			r.logits = tensor.New(logits.Shape()...)
		}
		logits.CopyTo(r.logits.Slice(0, 0, len(b.Labels)))
		scores, classes := r.logits.Data(), logits.Dim(1)
		r.hits = 0
		for i, label := range b.Labels {
			if argmax(scores[i*classes:][:classes]) == label {
				r.hits++
			}
		}
		return value
	}
}

// checkFinite catches what the loss has not shown yet, or never would: an overflow in
// the latest update or in a running statistic.
func (r *run) checkFinite() error {
	for _, name := range slices.Sorted(maps.Keys(r.weights)) {
		if sum := simd.Sum(r.weights[name].Data()); !finite(float64(sum)) {
			return diverged(fmt.Sprintf("%q is not finite", name), r.stepper.Steps)
		}
	}
	return nil
}

func copyState(dst, src map[string]*tensor.Tensor) {
	for name, t := range dst {
		t.CopyFrom(src[name])
	}
}
