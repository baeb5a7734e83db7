package frozen

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strconv"
	"strings"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

// Version is the version of the .quern format that is written, and the newest
// that is read. docs/format.md specifies it.
const Version = 1

// The keys of a file's metadata.
const (
	versionKey  = "quern.version"
	graphKey    = "quern.graph"
	checksumKey = "quern.checksum"
)

// Write writes g as a .quern file. The same graph always gives the same bytes.
func (g *Graph) Write(w io.Writer) error {
	text, err := json.Marshal(g)
	if err != nil {
		return err
	}
	metadata := map[string]string{versionKey: strconv.Itoa(Version), graphKey: string(text), checksumKey: blank}
	// Encoding twice spares a copy of the whole file.
	sum := newChecksum()
	if err := tensorio.WriteSafetensors(sum, g.Weights, metadata); err != nil {
		return err
	}
	metadata[checksumKey] = sum.String()
	return tensorio.WriteSafetensors(w, g.Weights, metadata)
}

// Read reads a .quern file. The graph is as it was written, which does not make
// it consistent: [Graph.Types] tells that.
func Read(r io.Reader, limits Limits) (*Graph, error) {
	sum := newChecksum()
	weights, metadata, err := readSummed(r, sum, limits)
	if errors.Is(err, tensorio.ErrTooLarge) {
		return nil, fmt.Errorf("%w (infer.Limits.Weights)", err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read a .quern model: %w", err)
	}
	if metadata[versionKey] == "" && metadata[checksumKey] == "" {
		return nil, errors.New("not a .quern model: this safetensors file has weights but no graph")
	}
	// A newer version may have another kind of checksum.
	version, _ := strconv.Atoi(metadata[versionKey])
	switch {
	case version > Version:
		return nil, fmt.Errorf("the model is in format version %d, and this Quern reads up to version %d: upgrade Quern", version, Version)
	case metadata[checksumKey] != sum.String():
		return nil, errors.New("the model file is damaged: its checksum does not match")
	case version < 1:
		return nil, fmt.Errorf("%.20q is not a format version", metadata[versionKey])
	}
	g := &Graph{Weights: weights}
	if err := decodeStrictly(strings.NewReader(metadata[graphKey]), g); err != nil {
		return nil, fmt.Errorf("the model's graph is invalid: %.800w", err)
	}
	return g, limits.Check(g)
}

func readSummed(r io.Reader, sum *checksum, limits Limits) (map[string]*tensor.Tensor, map[string]string, error) {
	relay := newRelay(sum)
	defer relay.finish()
	return tensorio.ReadSafetensors(sized{io.TeeReader(r, relay), sizeOf(r)}, tensorio.MaxBytes(limits.Weights))
}

// sized tells tensorio how much to expect.
type sized struct {
	io.Reader
	size int
}

func (s sized) Len() int { return s.size }

// sizeOf returns the most bytes that r holds, or 0 if it cannot tell.
func sizeOf(r io.Reader) int {
	switch r := r.(type) {
	case interface{ Len() int }:
		return r.Len()
	case fs.File:
		if info, err := r.Stat(); err == nil && info.Mode().IsRegular() {
			return int(min(info.Size(), math.MaxInt))
		}
	}
	return 0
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
