package train

import (
	"fmt"
	"strings"
	"time"

	"github.com/quern/quern/internal/atomicfile"
	"github.com/quern/quern/internal/state"
	"github.com/quern/quern/tensor"
)

// docs/training.md specifies it.
var checkpointFormat = Format{Name: "checkpoint", Version: 1}

// A record is what a checkpoint holds besides tensors.
type record struct {
	Settings map[string]string `json:"settings"`
	Position position          `json:"position"`
}

// openCheckpoint makes sure that the run can be saved, and restores it if it is to resume.
func (r *run) openCheckpoint() error {
	if err := atomicfile.Check(r.Checkpoint); err != nil {
		return fmt.Errorf("train: checkpoint: %w", err)
	}
	r.savedAt, r.unsaved = time.Now(), !r.Resume
	if !r.Resume {
		return nil
	}
	values := 0
	for _, t := range r.tensors() {
		values += t.Len()
	}
	var rec record
	tensors, err := checkpointFormat.Load(r.Checkpoint, &rec, values)
	if err != nil {
		return fmt.Errorf("train: cannot resume: %w", err)
	}
	if err := r.restore(rec, tensors); err != nil {
		return fmt.Errorf("train: cannot resume from %s: %w", r.Checkpoint, err)
	}
	return nil
}

func (r *run) restore(rec record, tensors map[string]*tensor.Tensor) error {
	if changes := differences(rec.Settings, r.settings, "%s was %s and is now %s"); len(changes) > 0 {
		return fmt.Errorf("the run has changed: %s", strings.Join(changes, "; "))
	}
	p := rec.Position
	if len(p.History) > r.Epochs || len(p.History) == r.Epochs && p.Batches > 0 || p.Batches < 0 || p.Batches > r.loader.Len() || p.Samples < p.Batches {
		return fmt.Errorf("batch %d of epoch %d is not part of the run", p.Batches, len(p.History)+1)
	}
	if err := state.Copy(r.tensors(), tensors); err != nil {
		return fmt.Errorf("the model has changed: %w", err)
	}
	r.moveTo(p)
	return nil
}

// tensors returns the run's own tensors under their names in a checkpoint.
func (r *run) tensors() map[string]*tensor.Tensor {
	all := map[string]*tensor.Tensor{}
	for prefix, part := range map[string]map[string]*tensor.Tensor{
		"model.": r.weights, "best.": r.best, "optimizer.": r.stepper.Optimizer.State(),
	} {
		for name, t := range part {
			all[prefix+name] = t
		}
	}
	return all
}

// save brings the checkpoint, if there is one, up to date.
func (r *run) save() error {
	if r.Checkpoint == "" || !r.unsaved {
		return nil
	}
	r.unsaved = false // also after a failure, which ends the run
	if err := r.checkFinite(); err != nil {
		return err
	}
	if err := checkpointFormat.Save(r.Checkpoint, record{r.settings, r.position}, r.tensors()); err != nil {
		return fmt.Errorf("train: checkpoint: %w", err)
	}
	r.savedAt = time.Now()
	return nil
}
