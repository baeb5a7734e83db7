package graph

import (
	"fmt"

	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// NLL is the weighted mean negative log-likelihood of Labels, given
// log-probabilities (N, classes). After a log-softmax it is cross-entropy. It
// holds a batch's labels, so it is not registered.
type NLL struct {
	rowMajor
	Labels                      []int
	ClassWeights, SampleWeights []float32 // nil means all ones
	Smoothing                   float32
}

// Name implements Op.
func (NLL) Name() string { return "cross_entropy" }

// Shape implements Op.
func (op NLL) Shape(in []Shape) (Shape, error) {
	x := in[0].Ints()
	switch {
	case len(x) != 2 || x[0] != len(op.Labels):
		return nil, fmt.Errorf("logits %v do not fit labels [%d]", x, len(op.Labels))
	case op.ClassWeights != nil && len(op.ClassWeights) != x[1]:
		return nil, fmt.Errorf("logits %v do not fit class weights [%d]", x, len(op.ClassWeights))
	case op.SampleWeights != nil && len(op.SampleWeights) != x[0]:
		return nil, fmt.Errorf("logits %v do not fit sample weights [%d]", x, len(op.SampleWeights))
	case !(op.Smoothing >= 0 && op.Smoothing <= 1):
		return nil, fmt.Errorf("label smoothing %g is outside [0, 1]", op.Smoothing)
	}
	for i, label := range op.Labels {
		if label < 0 || label >= x[1] {
			return nil, fmt.Errorf("sample %d has label %d, but logits %v have %d classes", i, label, x, x[1])
		}
	}
	return nil, nil
}

func weightAt(weights []float32, i int) float32 {
	if weights == nil {
		return 1
	}
	return weights[i]
}

// share returns one over the batch's weight. A batch with no weight has no loss.
func (op NLL) share() float64 {
	total := 0.0
	for i, label := range op.Labels {
		total += float64(weightAt(op.SampleWeights, i) * weightAt(op.ClassWeights, label))
	}
	if total == 0 {
		return 0
	}
	return 1 / total
}

// Forward implements Op.
func (op NLL) Forward(_ *parallel.Runner, in []Operand, out Operand) {
	classes := in[0].Shape[1]
	spread := op.Smoothing / float32(classes)
	loss := 0.0
	for i, label := range op.Labels {
		row := in[0].Data[i*classes:][:classes]
		term := (1 - op.Smoothing) * weightAt(op.ClassWeights, label) * row[label]
		if spread > 0 && op.ClassWeights != nil {
			term += spread * simd.Dot(row, op.ClassWeights)
		} else if spread > 0 {
			term += spread * simd.Sum(row)
		}
		loss -= float64(weightAt(op.SampleWeights, i) * term)
	}
	out.Data[0] = float32(loss * op.share())
}

// Backward implements Differentiable.
func (op NLL) Backward(g *Grad) {
	classes, dx := g.In[0].Shape[1], g.Write(0).Data
	spread := op.Smoothing / float32(classes)
	scale := -g.DOut.Data[0] * float32(op.share())
	alike := op.ClassWeights == nil && op.SampleWeights == nil
	if alike {
		simd.Fill(dx, scale*spread)
	}
	for i, label := range op.Labels {
		row, s := dx[i*classes:][:classes], scale*weightAt(op.SampleWeights, i)
		if op.ClassWeights != nil {
			simd.Affine(row, op.ClassWeights, s*spread, 0)
		} else if !alike {
			simd.Fill(row, s*spread)
		}
		row[label] += s * (1 - op.Smoothing) * weightAt(op.ClassWeights, label)
	}
}
