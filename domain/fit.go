package domain

import (
	"context"
	"slices"

	"github.com/quern/quern/data"
	"github.com/quern/quern/tensor"
)

// Fit makes a classifier for target, which has a row of features for each sample, from
// the labelled source. It changes neither, and the same inputs give the same bits.
func Fit(ctx context.Context, source data.Embeddings, target *tensor.Tensor, config Config) (*Model, error) {
	models, err := FitEach(ctx, source, target, config)
	if err != nil {
		return nil, err
	}
	return models[0], nil
}

// FitEach is [Fit] for several configurations, which share the standardised rows and
// any projection that they have in common.
func FitEach(ctx context.Context, source data.Embeddings, target *tensor.Tensor, configs ...Config) (models []*Model, err error) {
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
		m := &Model{Source: s.fromSource, Target: s.fromTarget, width: target.Dim(1)}
		m.Shape, m.Classes = []int{m.width}, slices.Clone(source.Classes)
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
