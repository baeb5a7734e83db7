package checkpoint

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"strconv"

	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

// A Format is a kind of checkpoint: that of train.Fit, or of a loop of your own. Each is a
// safetensors file whose metadata hold its version, a record in JSON, and a checksum.
type Format struct {
	Name    string // the version is stored under "quern." and this
	Version int
}

const (
	recordKey   = "quern.run"
	checksumKey = "quern.sha256"

	maxHeader = 100e6 // bytes, by the safetensors specification
)

// Save replaces the file at path. A kill or a full disk leaves the old one whole.
func (f Format) Save(path string, record any, tensors map[string]*tensor.Tensor) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	metadata := map[string]string{"quern." + f.Name: strconv.Itoa(f.Version), recordKey: string(text)}
	if metadata[checksumKey], err = checksum(tensors, metadata); err != nil {
		return err
	}
	return tensorio.SaveSafetensors(path, tensors, metadata)
}

// Load fills in record from the file at path, and returns the tensors. It does not read a
// file that is far larger than the given number of values would make it.
func (f Format) Load(path string, record any, values int) (map[string]*tensor.Tensor, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > 4*int64(values)+maxHeader {
		return nil, fmt.Errorf("%s is too large: it has %d bytes, and this run's tensors take %d", path, info.Size(), 4*int64(values))
	}
	tensors, metadata, err := tensorio.LoadSafetensors(path, tensorio.MaxBytes(math.MaxInt))
	if err != nil {
		return nil, err
	}
	switch version, ok := metadata["quern."+f.Name]; {
	case !ok:
		return nil, fmt.Errorf("%s is not a checkpoint of this kind: it has no %q", path, "quern."+f.Name)
	case version != strconv.Itoa(f.Version):
		return nil, fmt.Errorf("%s is a checkpoint of version %.20q, and this Quern reads only version %d", path, version, f.Version)
	}
	if sum, err := checksum(tensors, metadata); err != nil || sum != metadata[checksumKey] {
		return nil, fmt.Errorf("%s is damaged: its checksum does not match", path)
	}
	if err := json.Unmarshal([]byte(metadata[recordKey]), record); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return tensors, nil
}

// checksum hashes the file as it would be written without its checksum.
func checksum(tensors map[string]*tensor.Tensor, metadata map[string]string) (string, error) {
	metadata = maps.Clone(metadata)
	delete(metadata, checksumKey)
	h := sha256.New()
	err := tensorio.WriteSafetensors(h, tensors, metadata)
	return fmt.Sprintf("%x", h.Sum(nil)), err
}
