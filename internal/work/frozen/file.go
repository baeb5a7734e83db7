package frozen

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/files/container"
	"github.com/quern/quern/internal/files/limit"
	"github.com/quern/quern/tensor/tensorio"
	"github.com/quern/quern/vision"
)

// Version is the version of the .quern format that is written, and the newest
// that is read. docs/format.md specifies it.
const Version = 2

// Migrate gives a model from a file of an earlier version the meaning that it had then.
func (m *Model) Migrate(version int) {
	if p := m.Preprocess; version < 2 && p != nil && p.Range == (vision.Range{}) {
		p.Range = vision.AllBits
	}
}

const graphKey = "quern.graph"

var format = container.Format{Kind: ".quern model", VersionKey: "quern.version", SumKey: "quern.checksum"}

// Write writes m as a .quern file. The same model always gives the same bytes.
func (m *Model) Write(w io.Writer) error {
	text, weights, err := m.encode()
	if err != nil {
		return err
	}
	file := container.File{Version: Version, Tensors: weights, Int8: map[string]tensorio.Int8{}, Metadata: map[string]string{graphKey: string(text)}}
	for _, v := range m.Nodes {
		if op, ok := v.Op.(graph.Dequantize); ok && v.In[0].Weight != nil {
			file.Int8[v.In[0].Name] = tensorio.Int8{Shape: op.To, Values: op.Values(v.In[0].Weight.Contiguous().Data())}
			delete(weights, v.In[0].Name)
		}
	}
	return format.Write(w, file)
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
	for name, w := range file.Int8 {
		file.Tensors[name] = graph.Words(w.Values)
	}
	m, err := decode([]byte(file.Metadata[graphKey]), file.Tensors, limits)
	if err == nil {
		m.Migrate(file.Version)
		err = checkInt8(m.Graph, file.Int8)
	}
	if err != nil && !errors.Is(err, limit.ErrTooLarge) {
		return nil, fmt.Errorf("the model's graph is invalid: %.800w", err)
	}
	return m, err
}

// checkInt8 makes sure that the 8-bit weights, and only those, are what is dequantised.
func checkInt8(g *graph.Graph, weights map[string]tensorio.Int8) error {
	for _, v := range append(slices.Clip(g.Nodes), &graph.Value{In: g.Outputs}) {
		op, dequantizes := v.Op.(graph.Dequantize)
		for i, x := range v.In {
			if w, narrow := weights[x.Name]; narrow != (dequantizes && i == 0) || narrow && !slices.Equal(w.Shape, op.To) {
				return fmt.Errorf("%.200q must be I8 just where a dequantize of its shape reads it", x.Name)
			}
		}
	}
	return nil
}
