package domain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// Fit makes a classifier for target, which has a row of features for each sample, from
// the labelled source. It changes neither, and the same inputs give the same bits.
func Fit(ctx context.Context, source Features, target *tensor.Tensor, config Config) (*Model, error) {
	models, err := FitEach(ctx, source, target, config)
	if err != nil {
		return nil, err
	}
	return models[0], nil
}

// FitEach is [Fit] for several configurations, which share the standardised rows and
// any projection that they have in common.
func FitEach(ctx context.Context, source Features, target *tensor.Tensor, configs ...Config) (models []*Model, err error) {
	configs = slices.Clone(configs)
	for i := range configs {
		if configs[i], err = configs[i].resolved(); err != nil {
			return nil, err
		}
	}
	t, err := newTask(ctx, source, target)
	if err != nil {
		return nil, err
	}
	for _, c := range configs {
		s, err := t.space(ctx, c)
		if err != nil {
			return nil, err
		}
		m := &Model{Backbone: source.Backbone, Source: s.fromSource, Target: s.fromTarget, Classes: slices.Clone(source.Classes), width: target.Dim(1)}
		switch c.Method {
		case NN, PCA, TCA, JDA:
			m.Classifier = newNearest(s.source, s.labels, s.classes)
		default:
			if m.Classifier, err = s.sdtm(ctx, c); err != nil {
				return nil, err
			}
		}
		models = append(models, m)
	}
	return models, nil
}

// A space holds both domains' rows, and the layers that made them from the features.
// Fitting runs the very layers that the model keeps, so the two cannot disagree.
type space struct {
	source, target         *tensor.Tensor
	fromSource, fromTarget layers.Sequential
	labels                 []int // of the source
	classes                int
}

// then returns s after further layers, the same for both domains.
func (s *space) then(ctx context.Context, steps ...layers.Module) (*space, error) {
	return s.thenEach(ctx, steps, steps)
}

func (s space) thenEach(ctx context.Context, source, target layers.Sequential) (_ *space, err error) {
	s.fromSource, s.fromTarget = slices.Concat(s.fromSource, source), slices.Concat(s.fromTarget, target)
	if s.source, err = apply(ctx, source, s.source); err != nil {
		return nil, err
	}
	s.target, err = apply(ctx, target, s.target)
	return &s, err
}

// pca returns s along the principal directions of both domains together.
func (s *space) pca(ctx context.Context, dimensions int) (*space, error) {
	directions, err := principal(ctx, dimensions, s.source, s.target)
	if err != nil {
		return nil, err
	}
	bias := meanRow(s.source, s.target).MatMul(transposed(directions)).Scale(-1).Reshape(-1)
	return s.then(ctx, &layers.Linear{Weight: autograd.NewParam(directions), Bias: autograd.NewParam(bias)}, layers.UnitLength{})
}

// A task is a pair of domains, and the spaces made from it so far.
type task struct {
	raw            space
	source, target layers.Sequential // what standardises each
	spaces         map[Config]*space
}

func newTask(ctx context.Context, source Features, target *tensor.Tensor) (_ *task, err error) {
	if err := errors.Join(checkMatrix("source", source.X), checkMatrix("target", target)); err != nil {
		return nil, err
	}
	if s, t := source.X.Dim(1), target.Dim(1); s != t {
		return nil, fmt.Errorf("domain: a row of the source has %d features, but a row of the target has %d", s, t)
	}
	if err := source.checkLabels(); err != nil {
		return nil, err
	}
	t := &task{
		raw:    space{source: source.X.Contiguous(), target: target.Contiguous(), labels: source.Labels, classes: len(source.Classes)},
		spaces: map[Config]*space{},
	}
	signedSource, err := checkValues(t.raw.source)
	if err != nil {
		return nil, fmt.Errorf("domain: in the source, %w", err)
	}
	signedTarget, err := checkValues(t.raw.target)
	if err != nil {
		return nil, fmt.Errorf("domain: in the target, %w", err)
	}
	signed := signedSource || signedTarget
	if t.source, err = standardizer(ctx, "source", t.raw.source, signed); err != nil {
		return nil, err
	}
	t.target, err = standardizer(ctx, "target", t.raw.target, signed)
	return t, err
}

func checkMatrix(name string, x *tensor.Tensor) error {
	if x == nil {
		return fmt.Errorf("domain: the %s has no features", name)
	}
	if x.Rank() != 2 || x.Len() == 0 {
		return fmt.Errorf("domain: the %s has shape %v, want a row of features for each sample", name, x.Shape())
	}
	return nil
}

// space returns the rows that c's classifier works on.
func (t *task) space(ctx context.Context, c Config) (s *space, err error) {
	var key Config // the settings that the space depends on
	switch c.Method {
	case NN:
		key = Config{Method: NN}
	case PCA:
		key = Config{Method: PCA, Dimensions: c.Dimensions}
	case TCA, JDA, JDASourceOnly, JDASDTM:
		key = Config{Method: JDA, Dimensions: c.Dimensions, Lambda: c.Lambda, Rounds: c.Rounds}
	}
	if s = t.spaces[key]; s != nil {
		return s, nil
	}
	switch key.Method {
	case NN: // the published baseline does not scale the rows to unit length
		s, err = t.raw.thenEach(ctx, t.source, t.target)
	case PCA:
		if s, err = t.space(ctx, Config{}); err == nil {
			s, err = s.pca(ctx, c.Dimensions)
		}
	case JDA:
		if s, err = t.space(ctx, Config{}); err == nil {
			s, err = s.jda(ctx, c)
		}
	default:
		unit := layers.Sequential{layers.UnitLength{}}
		s, err = t.raw.thenEach(ctx, slices.Concat(t.source, unit), slices.Concat(t.target, unit))
	}
	t.spaces[key] = s
	return s, err
}
