package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/quern/quern/internal/files/atomicfile"
	"github.com/quern/quern/internal/files/container"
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
	recordKey = "quern.run"
	maxHeader = 100e6 // bytes, by the safetensors specification
)

func (f Format) container() container.Format {
	return container.Format{Kind: "checkpoint", VersionKey: "quern." + f.Name, SumKey: "quern.sha256", OmitSum: true}
}

// Save replaces the file at path. A kill or a full disk leaves the old one whole.
func (f Format) Save(path string, record any, tensors map[string]*tensor.Tensor) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	file := container.File{Version: f.Version, Tensors: tensors, Metadata: map[string]string{recordKey: string(text)}}
	return atomicfile.Write(path, func(w io.Writer) error { return f.container().Write(w, file) })
}

// Load fills in record from the file at path, and returns the tensors. It does not read a
// file that is far larger than the given number of values would make it.
func (f Format) Load(path string, record any, values int) (map[string]*tensor.Tensor, error) {
	r, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if info, err := r.Stat(); err == nil && info.Size() > 4*int64(values)+maxHeader {
		return nil, fmt.Errorf("%s is too large: it has %d bytes, and this run's tensors take %d", path, info.Size(), 4*int64(values))
	}
	file, err := f.container().Read(r, f.Version, tensorio.MaxBytes(math.MaxInt))
	switch {
	case errors.Is(err, container.ErrOtherKind):
		return nil, fmt.Errorf("%s is not a checkpoint of this kind: it has no %q", path, "quern."+f.Name)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case file.Version != f.Version:
		return nil, fmt.Errorf("%s is a checkpoint of version %d, and this program reads only version %d", path, file.Version, f.Version)
	}
	if err := json.Unmarshal([]byte(file.Metadata[recordKey]), record); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return file.Tensors, nil
}
