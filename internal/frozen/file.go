package frozen

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/quern/quern/internal/container"
	"github.com/quern/quern/internal/graph"
)

// Version is the version of the .quern format that is written, and the newest
// that is read. docs/format.md specifies it.
const Version = 1

const graphKey = "quern.graph"

var format = container.Format{Kind: ".quern model", VersionKey: "quern.version", SumKey: "quern.checksum"}

// Write writes g as a .quern file. The same graph always gives the same bytes.
func (g *Graph) Write(w io.Writer) error {
	text, err := json.Marshal(g)
	if err != nil {
		return err
	}
	return format.Write(w, container.File{Version: Version, Tensors: g.Weights, Metadata: map[string]string{graphKey: string(text)}})
}

// Read reads a .quern file. The graph is as it was written, which does not make
// it consistent: [Graph.Types] tells that.
func Read(r io.Reader, limits Limits) (*Graph, error) {
	file, err := format.Read(r, Version, limits.tensors)
	if errors.Is(err, container.ErrOtherKind) {
		return nil, errors.New("not a .quern model: this safetensors file has weights but no graph")
	}
	if err != nil {
		return nil, err
	}
	g := &Graph{Weights: file.Tensors}
	if err := decodeStrictly(strings.NewReader(file.Metadata[graphKey]), g); err != nil {
		return nil, fmt.Errorf("the model's graph is invalid: %.800w", err)
	}
	return g, limits.Check(g)
}

// decodeStrictly refuses unknown fields, since they may change the meaning.
func decodeStrictly(r io.Reader, v any) error {
	d := json.NewDecoder(r)
	d.DisallowUnknownFields()
	if err := d.Decode(v); err != nil {
		return err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return errors.New("text follows the JSON object")
	}
	return nil
}

type nodeJSON struct {
	Op         string          `json:"op"`
	Attributes json.RawMessage `json:"attributes,omitempty"`
	Inputs     []string        `json:"inputs"`
	Output     string          `json:"output"`
}

// MarshalJSON implements [json.Marshaler].
func (n Node) MarshalJSON() ([]byte, error) {
	attributes, err := graph.Encode(n.Op)
	if err != nil {
		return nil, err
	}
	return json.Marshal(nodeJSON{n.Op.Name(), attributes, n.Inputs, n.Output})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (n *Node) UnmarshalJSON(text []byte) error {
	var j nodeJSON
	if err := decodeStrictly(bytes.NewReader(text), &j); err != nil {
		return err
	}
	op, err := graph.Decode(j.Op, j.Attributes)
	if err != nil {
		return fmt.Errorf("node %q: %w", j.Output, err)
	}
	*n = Node{op, j.Inputs, j.Output}
	return nil
}
