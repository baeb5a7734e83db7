package infer

import (
	"context"
	"fmt"
	"image"
	"math"
	"slices"
	"strconv"

	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/internal/simd"
)

// A Prediction is a classifier's answer for one image.
type Prediction struct {
	Class         int       `json:"class"`         // the most probable
	Label         string    `json:"label"`         // its name, or its number if the model has no names
	Probabilities []float32 `json:"probabilities"` // in the order of the classes
}

// Predict classifies images of any size, after preparing them as in training.
// The probabilities are the softmax of the model's first output, or that output
// itself if the model ends in a softmax or sigmoid.
func (m *Model) Predict(ctx context.Context, images ...image.Image) ([]Prediction, error) {
	return m.predict(ctx, len(images), fromImages(images))
}

// PredictBytes is [Model.Predict] for the contents of image files, which are
// decoded as by [vision.Decode], several at a time.
func (m *Model) PredictBytes(ctx context.Context, files ...[]byte) ([]Prediction, error) {
	return m.predict(ctx, len(files), fromFiles(files))
}

func (m *Model) predict(ctx context.Context, n int, images source) ([]Prediction, error) {
	classes := m.scores()
	if classes < 2 {
		return nil, fmt.Errorf("the model is not a classifier: its output has shape %v", m.shapes[m.graph.Outputs[0]])
	}
	outputs, err := m.runImages(ctx, n, images)
	if err != nil || n == 0 {
		return nil, err
	}
	scores, normalised := outputs[0].Data(), m.givesProbabilities()
	predictions := make([]Prediction, n)
	for i := range predictions {
		p := scores[i*classes : (i+1)*classes : (i+1)*classes]
		best := simd.MaxOf(p)
		if math.IsNaN(float64(best)) || math.IsInf(float64(best), 0) {
			return nil, fmt.Errorf("the model gives image %d a score of %v", i, best)
		}
		class := slices.Index(p, best)
		if !normalised {
			simd.Affine(p, p, 1, -best)
			simd.Exp(p, p)
			simd.Affine(p, p, 1/simd.Sum(p), 0)
		}
		predictions[i] = Prediction{class, m.label(class), p}
	}
	return predictions, nil
}

func (m *Model) label(class int) string {
	if len(m.graph.Classes) == 0 {
		return strconv.Itoa(class)
	}
	return m.graph.Classes[class]
}

// givesProbabilities reports whether the first output comes from a softmax or sigmoid.
func (m *Model) givesProbabilities() bool {
	name := m.graph.Outputs[0]
	for _, n := range slices.Backward(m.graph.Nodes) {
		if n.Output != name {
			continue
		}
		switch op := n.Op.(type) {
		case graph.Identity, graph.Reshape:
			name = n.Inputs[0]
		case graph.Softmax:
			return !op.Log
		case graph.Unary:
			return op == graph.Sigmoid
		}
	}
	return false
}
