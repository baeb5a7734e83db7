package train

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/quern/quern/internal/atomicfile"
	"github.com/quern/quern/internal/state"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

// A checkpoint is a safetensors file with these metadata. docs/training.md specifies it.
const (
	versionKey  = "quern.checkpoint"
	runKey      = "quern.run"
	checksumKey = "quern.sha256"

	checkpointVersion = "1"
)

// A record is what a checkpoint holds besides tensors.
type record struct {
	Settings map[string]string `json:"settings"`
	Position position          `json:"position"`
}

// openCheckpoint makes sure that the run can be saved, and restores it if it is to resume.
func (r *run) openCheckpoint() (err error) {
	if err := atomicfile.Check(r.Checkpoint); err != nil {
		return fmt.Errorf("train: checkpoint: %w", err)
	}
	if r.settings, err = r.describe(); err != nil {
		return err
	}
	r.savedAt, r.unsaved = time.Now(), !r.Resume
	if !r.Resume {
		return nil
	}
	rec, tensors, err := readCheckpoint(r.Checkpoint)
	if err != nil {
		return fmt.Errorf("train: cannot resume: %w", err)
	}
	if err := r.restore(rec, tensors); err != nil {
		return fmt.Errorf("train: cannot resume from %s: %w", r.Checkpoint, err)
	}
	return nil
}

func (r *run) restore(rec record, tensors map[string]*tensor.Tensor) error {
	if changes := differences(rec.Settings, r.settings); len(changes) > 0 {
		return fmt.Errorf("the run has changed: %s", strings.Join(changes, "; "))
	}
	p := rec.Position
	if len(p.History) > r.Epochs || p.Batches < 0 || p.Batches > r.loader.Len() || p.Samples < p.Batches {
		return fmt.Errorf("batch %d of epoch %d is not part of the run", p.Batches, len(p.History)+1)
	}
	if err := state.Copy(r.tensors(), tensors); err != nil {
		return fmt.Errorf("the model has changed: %w", err)
	}
	r.position = p
	r.stepper.Steps = len(p.History)*r.loader.Len() + p.Batches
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
	if err := writeCheckpoint(r.Checkpoint, record{r.settings, r.position}, r.tensors()); err != nil {
		return fmt.Errorf("train: checkpoint: %w", err)
	}
	r.savedAt = time.Now()
	return nil
}

func writeCheckpoint(path string, rec record, tensors map[string]*tensor.Tensor) error {
	text, err := json.Marshal(rec)
	if err != nil {
		return err
	}
	metadata := map[string]string{versionKey: checkpointVersion, runKey: string(text)}
	if metadata[checksumKey], err = checksum(tensors, metadata); err != nil {
		return err
	}
	return tensorio.SaveSafetensors(path, tensors, metadata)
}

func readCheckpoint(path string) (rec record, tensors map[string]*tensor.Tensor, err error) {
	tensors, metadata, err := tensorio.LoadSafetensors(path)
	if err != nil {
		return rec, nil, err
	}
	switch version, ok := metadata[versionKey]; {
	case !ok:
		return rec, nil, fmt.Errorf("%s is not a checkpoint", path)
	case version != checkpointVersion:
		return rec, nil, fmt.Errorf("%s is a checkpoint of version %q, and this Quern reads only version %s", path, version, checkpointVersion)
	}
	if sum, err := checksum(tensors, metadata); err != nil || sum != metadata[checksumKey] {
		return rec, nil, fmt.Errorf("%s is damaged: its checksum does not match", path)
	}
	if err := json.Unmarshal([]byte(metadata[runKey]), &rec); err != nil {
		return rec, nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return rec, tensors, nil
}

// checksum hashes the file as it would be written without its checksum.
func checksum(tensors map[string]*tensor.Tensor, metadata map[string]string) (string, error) {
	metadata = maps.Clone(metadata)
	delete(metadata, checksumKey)
	h := sha256.New()
	err := tensorio.WriteSafetensors(h, tensors, metadata)
	return fmt.Sprintf("%x", h.Sum(nil)), err
}
