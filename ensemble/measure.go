package ensemble

import (
	"context"
	"fmt"
	"math"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
)

// mistakes are all that boosting needs to know of a trained member.
type mistakes struct {
	ClassErrors []float64 `json:"class_errors"`
	Missed      []int     `json:"missed,omitempty"` // training samples, for SampleBoost
}

// classErrors returns each class's hard or soft error. A class without samples gets the
// weighted mean of the others, and so leaves the overall error as it is.
func classErrors(logits *tensor.Tensor, labels []int, weights []float64, hard bool) []float64 {
	n := len(weights)
	// By class: its samples, their credit for it, and the other samples' credit for it.
	count, own, stolen := make([]float64, n), make([]float64, n), make([]float64, n)
	predicted := logits.ArgMax(1)
	probabilities := autograd.NewTape().Input(logits).Softmax(1).Tensor().Data()
	for i, label := range labels {
		count[label]++
		if hard {
			if predicted[i] == label {
				own[label]++
			}
			continue
		}
		for class, p := range probabilities[i*n:][:n] {
			if class == label {
				own[class] += float64(p)
			} else {
				stolen[class] += float64(p)
			}
		}
	}

	errs := make([]float64, n)
	var sum, weight float64
	for class, samples := range count {
		if samples == 0 {
			continue
		}
		errs[class] = 1 - own[class]/samples
		if !hard {
			errs[class] = (errs[class] + stolen[class]/max(float64(len(labels))-samples, 1)) / 2
		}
		sum += weights[class] * errs[class]
		weight += weights[class]
	}
	for class, samples := range count {
		if samples == 0 {
			errs[class] = sum / weight
		}
	}
	return errs
}

// missed lists the samples that model gets wrong.
func missed(ctx context.Context, g train.Group, model layers.Module, set data.Dataset) ([]int, error) {
	predicted, err := train.Gather(g, set, func(part data.Dataset) (*tensor.Tensor, error) { return predict(ctx, model, part) })
	if err != nil {
		return nil, err
	}
	var wrong []int
	for i, class := range predicted.Data() {
		if int(class) != set.Label(i) {
			wrong = append(wrong, i)
		}
	}
	return wrong, nil
}

// predict returns each sample's class. It takes them a run at a time, as the logits of a
// large training set would fill the memory.
func predict(ctx context.Context, model layers.Module, set data.Dataset) (*tensor.Tensor, error) {
	const run = 1 << 13
	var classes []float32
	for first := 0; first < set.Len(); first += run {
		logits, err := outputs(ctx, model, data.Slice(set, first, min(first+run, set.Len())))
		if err != nil {
			return nil, err
		}
		for _, class := range logits.ArgMax(1) {
			classes = append(classes, float32(class))
		}
	}
	return tensor.From(classes, len(classes)), nil
}

// outputs returns a finite logit for each sample and class.
func outputs(ctx context.Context, model layers.Module, set data.Dataset) (*tensor.Tensor, error) {
	logits, err := train.Outputs(ctx, model, set)
	if err != nil {
		return nil, err
	}
	classes := len(set.Info().Classes)
	if logits.Rank() != 2 || logits.Dim(1) != classes {
		return nil, fmt.Errorf("the model's output for a sample has the shape %v, but the data has %d classes", logits.Shape()[1:], classes)
	}
	for _, v := range logits.Data() {
		if !(math.Abs(float64(v)) <= math.MaxFloat32) {
			return nil, fmt.Errorf("the model gives a score of %v; check the data for NaN", v)
		}
	}
	return logits, nil
}
