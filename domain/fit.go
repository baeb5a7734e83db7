package domain

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/quern/quern/data"
)

// Fit makes a classifier for target from the labelled source. It never reads the target's
// labels or classes, changes neither domain, and gives the same bits for the same inputs.
// The model begins with the target's Backbone, if it has one, and the source must have no other.
func Fit(ctx context.Context, source, target data.Embeddings, config Config) (*Model, error) {
	models, err := FitEach(ctx, source, target, config)
	if err != nil {
		return nil, err
	}
	return models[0], nil
}

// FitEach is [Fit] for several configurations, which share the standardised rows and
// any projection that they have in common.
func FitEach(ctx context.Context, source, target data.Embeddings, configs ...Config) (models []*Model, err error) {
	configs = slices.Clone(configs)
	for i := range configs {
		if configs[i], err = configs[i].resolved(); err != nil {
			return nil, err
		}
	}
	if err := data.CheckBackbones(source, target); err != nil {
		return nil, fmt.Errorf("domain: in the source and the target, %w", err)
	}
	t, err := newTask(source, target.Vectors)
	if err != nil {
		return nil, err
	}
	for _, c := range configs {
		s, err := t.space(ctx, c)
		if err != nil {
			return nil, err
		}
		m := &Model{Backbone: target.Backbone, Source: s.fromSource, Target: s.fromTarget, width: target.Vectors.Dim(1)}
		if m.Shape = []int{m.width}; m.Backbone != nil {
			m.Info = m.Backbone.Info()
		}
		m.Classes, m.Seen = slices.Clone(source.Classes), cmp.Or(source.Seen, m.Seen)
		switch c.Method {
		case NN, PCA, TCA, JDA:
			m.Classifier = newNeighbours(s.source, s.labels, s.classes)
		default:
			classifier, err := s.sdtm(ctx, c)
			if err == nil && c.Method == Aligned {
				m.Target, err = t.align(ctx, s, classifier, c)
			}
			if err != nil {
				return nil, err
			}
			m.Classifier = classifier
		}
		models = append(models, m)
	}
	return models, nil
}
