package ensemble

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quern/quern/data"
	"github.com/quern/quern/tensor/tensorio"
)

// A checkpoint is a folder with each member's own checkpoint and a record: a safetensors
// file with these metadata and no tensors. docs/ensemble.md specifies it.
const (
	recordName = "ensemble.ckpt"

	versionKey  = "quern.ensemble"
	runKey      = "quern.run"
	checksumKey = "quern.sha256"

	recordVersion = "1"
)

// A record is what the members' checkpoints do not hold.
type record struct {
	Settings map[string]string `json:"settings"`
	Members  []mistakes        `json:"members"` // the finished ones
}

func (r *run) recordPath() string { return filepath.Join(r.Checkpoint, recordName) }

func (r *run) memberPath(index int) string {
	return filepath.Join(r.Checkpoint, fmt.Sprintf("member-%d.ckpt", index+1))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// openCheckpoint makes the folder, and reads the record if there is one to resume.
func (r *run) openCheckpoint() (err error) {
	if err := os.MkdirAll(r.Checkpoint, 0o777); err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	recorded := exists(r.recordPath())
	if !r.Resume && (recorded || exists(r.memberPath(0))) {
		return fmt.Errorf("%s holds an earlier run: set Resume to continue it, or choose another folder", r.Checkpoint)
	}
	if r.record.Settings, err = r.describe(); err != nil || !recorded {
		return err
	}
	saved, err := readRecord(r.recordPath())
	if err != nil {
		return fmt.Errorf("cannot resume: %w", err)
	}
	if err := r.restore(saved); err != nil {
		return fmt.Errorf("cannot resume from %s: %w", r.Checkpoint, err)
	}
	return nil
}

// describe lists what decides the result and is not known to train.Fit, in words fit for an error.
func (r *run) describe() (map[string]string, error) {
	s := map[string]string{"the method": string(r.Method), "HardErrors": fmt.Sprint(r.HardErrors)}
	if r.Method == ClassBoost {
		s["mu"], s["the rule"] = fmt.Sprint(r.Mu), string(r.Rule)
	}
	for name, set := range map[string]data.Dataset{"the training set": r.set, "the validation set": r.Validation} {
		fingerprint, err := data.Fingerprint(set)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", name, err)
		}
		s[name] = fmt.Sprintf("%d samples (%.12s)", set.Len(), fingerprint)
	}
	return s, nil
}

func (r *run) restore(saved record) error {
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(r.record.Settings)) {
		if was, is := saved.Settings[name], r.record.Settings[name]; was != is {
			changes = append(changes, fmt.Sprintf("%s was %s and is now %s", name, cmp.Or(was, "unset"), is))
		}
	}
	if changes != nil {
		return fmt.Errorf("the run has changed: %s", strings.Join(changes, "; "))
	}
	for i, m := range saved.Members {
		if len(m.ClassErrors) != len(r.booster.classes) ||
			slices.ContainsFunc(m.Missed, func(sample int) bool { return sample < 0 || sample >= len(r.booster.samples) }) {
			return fmt.Errorf("the record of member %d does not fit the data", i+1)
		}
	}
	r.record = saved
	return nil
}

// save writes the record, if there is a checkpoint.
func (r *run) save() error {
	if r.Checkpoint == "" {
		return nil
	}
	if err := writeRecord(r.recordPath(), r.record); err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	return nil
}

func writeRecord(path string, rec record) error {
	text, err := json.Marshal(rec)
	if err != nil {
		return err
	}
	return tensorio.SaveSafetensors(path, nil, map[string]string{
		versionKey: recordVersion, runKey: string(text), checksumKey: checksum(text),
	})
}

func readRecord(path string) (rec record, err error) {
	_, metadata, err := tensorio.LoadSafetensors(path)
	if err != nil {
		return rec, err
	}
	text := []byte(metadata[runKey])
	switch version, ok := metadata[versionKey]; {
	case !ok:
		return rec, fmt.Errorf("%s is not an ensemble's checkpoint", path)
	case version != recordVersion:
		return rec, fmt.Errorf("%s has version %q, and this Quern reads only version %s", path, version, recordVersion)
	case checksum(text) != metadata[checksumKey]:
		return rec, fmt.Errorf("%s is damaged: its checksum does not match", path)
	}
	if err := json.Unmarshal(text, &rec); err != nil {
		return rec, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return rec, nil
}

func checksum(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }
