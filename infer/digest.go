package infer

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/vision"
)

// Digest identifies what the model computes, in 64 hexadecimal digits. It covers
// the preprocessing, and the operations and weights that the outputs need, but no
// names. So it survives saving and loading, and the [Model.Features] of models
// that share a backbone have the same digest, whatever their heads.
//
// Index files hold digests, so later releases will give a model the same one.
func (m *Model) Digest() (string, error) {
	g := m.graph.Cut(m.graph.Outputs...)
	digests := map[string]string{}
	of := func(names []string) (list []string) {
		for _, name := range names {
			list = append(list, digests[name])
		}
		return list
	}
	var shapes [][]int
	for i, in := range g.Inputs {
		digests[in.Name], shapes = digest("input %d", i), append(shapes, in.Shape)
	}
	for name, w := range g.Weights {
		digests[name] = weightDigest(w)
	}
	for _, n := range g.Nodes {
		if _, ok := n.Op.(graph.Identity); ok {
			digests[n.Output] = digests[n.Inputs[0]]
			continue
		}
		attributes, err := graph.Encode(n.Op)
		if err != nil {
			return "", err
		}
		digests[n.Output] = digest("node %s %s %s", n.Op.Name(), attributes, of(n.Inputs))
	}
	p := m.Preprocess()
	if p != nil {
		p.Fit = cmp.Or(p.Fit, vision.Stretch)
	}
	preprocess, err := json.Marshal(p)
	if err != nil {
		return "", err
	}
	return digest("model %s %d %s", preprocess, shapes, of(g.Outputs)), nil
}

func digest(format string, a ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, format, a...))
	return hex.EncodeToString(sum[:])
}

func weightDigest(w *tensor.Tensor) string {
	h := sha256.New()
	for part := range slices.Chunk(w.Contiguous().Data(), 1<<12) {
		_ = binary.Write(h, binary.LittleEndian, part) // a hash takes everything
	}
	return digest("weight %d %x", w.Shape(), h.Sum(nil))
}
