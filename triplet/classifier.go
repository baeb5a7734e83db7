package triplet

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// Layer names the embedding in a frozen [Classifier], for infer.Model.Features.
const Layer = "embedding"

// A Classifier gives an image the class whose centre is nearest to its embedding.
type Classifier struct {
	// Spec has the class names and what the embedder takes, as infer.Freeze wants them.
	infer.Spec
	Embedder layers.Module
	Centres  *tensor.Tensor // a row for each class
	// Spread is one number: the mean squared distance of an image from its centre. It
	// scales the scores, and changes no answer.
	Spread *tensor.Tensor
}

// NewClassifier returns the classifier for set of an embedder that needs no training.
// Every class of the set must have a sample.
func NewClassifier(ctx context.Context, embedder layers.Module, set data.Dataset) (*Classifier, error) {
	if err := checkClasses(set); err != nil {
		return nil, err
	}
	e, err := Embed(ctx, embedder, set)
	if err != nil {
		return nil, err
	}
	return newClassifier(embedder, set.Info(), e), nil
}

// checkClasses refuses a class without a centre: leaving it out would shift the labels.
func checkClasses(set data.Dataset) error {
	labels, err := labelsOf(set)
	if err != nil {
		return err
	}
	classes := set.Info().Classes
	present := make([]bool, len(classes))
	for _, label := range labels {
		present[label] = true
	}
	if i := slices.Index(present, false); i >= 0 {
		return fmt.Errorf("triplet: the class %q has no images to place its centre", classes[i])
	}
	return nil
}

func newClassifier(embedder layers.Module, info data.Info, e Embeddings) *Classifier {
	centres := e.Centres().Vectors
	offsets := e.Vectors.Sub(centres.Gather(0, e.Labels))
	spread := offsets.Mul(offsets).Sum(1).Mean().At()
	if spread < 1e-6 { // as with one image a class
		spread = 1
	}
	spec := infer.Spec{Shape: info.Shape, Preprocess: info.Preprocess, Classes: e.Classes}
	return &Classifier{spec, embedder, centres, tensor.Full(spread, 1)}
}

func specOf(m *infer.Model, classes []string) infer.Spec {
	return infer.Spec{Shape: m.Inputs()[0].Shape[1:], Preprocess: m.Preprocess(), Classes: classes}
}

// Info describes the data that c is for, so that train.Evaluate refuses any other.
func (c *Classifier) Info() data.Info {
	return data.Info{Shape: c.Shape, Classes: c.Classes, Preprocess: c.Preprocess}
}

// WithBackbone returns the classifier that runs a frozen backbone before c, which was
// fitted on what [Embed] made of that backbone.
func (c *Classifier) WithBackbone(backbone *infer.Model) *Classifier {
	embedder := layers.Sequential{backbone, layers.Flatten{}, c.Embedder}
	return &Classifier{specOf(backbone, c.Classes), embedder, c.Centres, c.Spread}
}

// FromModel returns the classifier that m was frozen from, so that it can enrol classes
// without the embedder's source.
func FromModel(m *infer.Model) (*Classifier, error) {
	embedder, err := m.Features(Layer)
	weights := m.Weights()
	centres, spread, classes := weights["centres"], weights["spread"], m.Classes()
	if err != nil || len(m.Inputs()[0].Shape) == 0 || centres == nil || centres.Rank() != 2 || spread == nil || spread.Len() != 1 {
		return nil, errors.New("triplet: the model is not a frozen Classifier")
	}
	if len(classes) != centres.Dim(0) {
		return nil, fmt.Errorf("triplet: the model has %d centres and %d class names: freeze it with its Spec", centres.Dim(0), len(classes))
	}
	return &Classifier{specOf(m, classes), embedder, centres, spread}, nil
}

// Enrol returns a classifier that also knows the classes of set's samples, without any
// training. They follow c's own, which stay as they are: one that c already has is an
// error. Open the images with data.OpenAll, which holds none out, and c.Preprocess.
func (c *Classifier) Enrol(ctx context.Context, set data.Dataset) (*Classifier, error) {
	if set != nil && c.Preprocess != nil {
		if given := set.Info().Preprocess; given != nil && !reflect.DeepEqual(given, c.Preprocess) {
			return nil, fmt.Errorf("triplet: the images were prepared as %+v, but the classifier needs %+v: open them with its Preprocess", *given, *c.Preprocess)
		}
	}
	e, err := Embed(ctx, c.Embedder, set)
	if err != nil {
		return nil, err
	}
	if e.Vectors.Dim(1) != c.Centres.Dim(1) {
		return nil, fmt.Errorf("triplet: the new embeddings have length %d, but the centres %d", e.Vectors.Dim(1), c.Centres.Dim(1))
	}
	centres, larger := e.Centres(), *c
	larger.Classes, larger.Centres = slices.Clone(c.Classes), tensor.Concat(0, c.Centres, centres.Vectors)
	for _, label := range centres.Labels {
		if slices.Contains(larger.Classes, e.Classes[label]) {
			return nil, fmt.Errorf("triplet: the class %q is already enrolled", e.Classes[label])
		}
		larger.Classes = append(larger.Classes, e.Classes[label])
	}
	return &larger, nil
}

// Forward returns a score for each class: minus the squared distance to its centre over
// twice the Spread, apart from a term that all classes share. Their softmax ranks the
// classes, but is not calibrated.
func (c *Classifier) Forward(x autograd.Value, training bool) autograd.Value {
	embedding := c.Embedder.Forward(x, training)
	if embedding.Rank() != 2 {
		embedding = embedding.Flatten()
	}
	centres, spread := x.Tape().Input(c.Centres), x.Tape().Input(c.Spread)
	// Measuring from the centres' mean keeps an offset that they share out of the rounding.
	mean := centres.Mean(0)
	centres = centres.Sub(mean)
	weight := centres.Div(spread)
	bias := weight.Mul(centres.Scale(0.5).Add(mean)).Sum(1).Neg()
	return autograd.Linear(embedding.Named(Layer), weight, bias, autograd.Epilogue{})
}
