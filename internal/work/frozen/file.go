package frozen

import (
	"errors"
	"fmt"
	"io"

	"github.com/quern/quern/internal/files/container"
	"github.com/quern/quern/internal/files/limit"
)

// Version is the version of the .quern format that is written, and the newest
// that is read. docs/format.md specifies it.
const Version = 1

const graphKey = "quern.graph"

var format = container.Format{Kind: ".quern model", VersionKey: "quern.version", SumKey: "quern.checksum"}

// Write writes m as a .quern file. The same model always gives the same bytes.
func (m *Model) Write(w io.Writer) error {
	text, weights, err := m.encode()
	if err != nil {
		return err
	}
	return format.Write(w, container.File{Version: Version, Tensors: weights, Metadata: map[string]string{graphKey: string(text)}})
}

// Read reads a .quern file.
func Read(r io.Reader, limits Limits) (*Model, error) {
	file, err := format.Read(r, Version, limits.tensors)
	if errors.Is(err, container.ErrOtherKind) {
		return nil, errors.New("not a .quern model: this safetensors file has weights but no graph")
	}
	if err != nil {
		return nil, err
	}
	m, err := decode([]byte(file.Metadata[graphKey]), file.Tensors, limits)
	if err != nil && !errors.Is(err, limit.ErrTooLarge) {
		return nil, fmt.Errorf("the model's graph is invalid: %.800w", err)
	}
	return m, err
}
