package pretrain

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/train"
)

// ErrFirstStage is returned when a callback's [train.Stop] ends a run before the second
// stage has finished an epoch. The model is then not yet fit for whole images.
var ErrFirstStage = errors.New("pretrain: stopped before an epoch on whole images")

// Fit trains net on set, in place. The history has the epochs of both stages. It is one run of
// [train.Fit], whose first epochs have their training batches passed through [Weigh] after any
// augmentation and Transform. So the optimiser keeps its state from one stage to the next, a
// checkpoint resumes in either, and the validation set is never weighed.
func Fit(ctx context.Context, net layers.Module, set data.Dataset, config Config) (*train.Model, error) {
	c := config.withDefaults()
	if err := c.validate(); err != nil {
		return nil, err
	}
	if data.Empty(set) {
		return nil, errors.New("pretrain: the training set is empty")
	}
	w, err := newWeighting(set.Info().Shape, set.Info().Preprocess, c.Background)
	if err != nil {
		return nil, err
	}

	run := c.Train
	run.Transform = func(epoch int, batch data.Batch) {
		if c.Train.Transform != nil {
			c.Train.Transform(epoch, batch)
		}
		if epoch <= c.FirstEpochs {
			w.apply(batch.X)
		}
	}
	run.Grace = max(run.Grace, c.FirstEpochs)
	run.Tags = map[string]string{"background weight": fmt.Sprint(c.Background), "first-stage epochs": fmt.Sprint(c.FirstEpochs)}
	maps.Copy(run.Tags, c.Train.Tags)

	model, err := train.Fit(ctx, net, set, run)
	if err == nil && len(model.History) <= c.FirstEpochs {
		err = ErrFirstStage
	}
	return model, err
}
