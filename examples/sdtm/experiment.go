package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/quern/quern/data"
	"github.com/quern/quern/domain"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/train"
)

type experiment struct {
	options
	log     *log.Logger
	domains []*samples
	network *infer.Model // nil for feature files
}

// samples are one domain's.
type samples struct {
	name   string
	images data.Dataset // nil for a feature file
	data.Embeddings
}

type task struct{ source, target *samples }

func (t task) String() string { return fmt.Sprintf("%q to %q", t.source.name, t.target.name) }

// tasks pairs each labelled domain with each other one, as far as the flags allow.
func (x *experiment) tasks() (tasks []task, err error) {
	for _, s := range x.domains {
		for _, t := range x.domains {
			if s != t && s.Labels != nil && cmp.Or(x.source, s.name) == s.name && cmp.Or(x.target, t.name) == t.name {
				tasks = append(tasks, task{s, t})
			}
		}
	}
	if len(tasks) == 0 {
		return nil, errors.New("there is no task: a source needs labels or class folders, and another domain as its target")
	}
	for _, t := range tasks {
		if truth, note := domain.LabelsIn(t.target.Embeddings, t.source.Classes); len(truth) > 0 && slices.Max(truth) == data.Unlabelled {
			return nil, fmt.Errorf("%v: no class is in both domains: %s; if a domain's folders or labels are not classes, name it with -unlabelled", t, note)
		}
	}
	return tasks, nil
}

// embed gives every domain the features of its images at a layer.
func (x *experiment) embed(ctx context.Context, layer string) error {
	backbone, err := domain.Backbone(x.network, layer)
	if err != nil {
		return err
	}
	for _, d := range x.domains {
		if d.Embeddings, err = train.Embed(ctx, backbone, d.images); err != nil {
			return fmt.Errorf("%q: %w", d.name, err)
		}
		x.log.Printf("%q: %d images, %d features at %s", d.name, d.Vectors.Dim(0), d.Vectors.Dim(1), layerName(layer))
	}
	return nil
}

func layerName(layer string) string { return cmp.Or(layer, "the default layer") }

func (t task) fit(ctx context.Context, methods ...domain.Method) ([]*domain.Model, error) {
	configs := make([]domain.Config, len(methods))
	for i, method := range methods {
		configs[i].Method = method
	}
	models, err := domain.FitEach(ctx, t.source.Embeddings, t.target.Embeddings, configs...)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", t, err)
	}
	return models, nil
}

// score returns each method's accuracy on each task, in percent.
func (x *experiment) score(ctx context.Context, tasks []task, methods ...domain.Method) (map[domain.Method][]float64, error) {
	accuracies := map[domain.Method][]float64{}
	for _, method := range methods {
		accuracies[method] = make([]float64, len(tasks))
	}
	for k, t := range tasks {
		x.log.Printf("task %d of %d: %v", k+1, len(tasks), t)
		models, err := t.fit(ctx, methods...)
		if err != nil {
			return nil, err
		}
		truth, note := domain.LabelsIn(t.target.Embeddings, t.source.Classes)
		if note != "" {
			x.log.Printf("%v: %s", t, note)
		}
		for i, m := range models {
			predicted, err := m.Predict(ctx, t.target.Vectors)
			if err != nil {
				return nil, err
			}
			right := 0
			for j, class := range predicted {
				if class == truth[j] {
					right++
				}
			}
			accuracies[methods[i]][k] = 100 * float64(right) / float64(len(truth))
		}
	}
	return accuracies, nil
}

// measure runs the methods, and then the comparison of layers.
func (x *experiment) measure(ctx context.Context, tasks []task) (r *results, err error) {
	r = &results{tasks: tasks}
	if len(tasks) == 0 {
		return r, nil
	}
	r.methods, r.published = x.methods, publishedFor(x.domains, tasks)
	if r.accuracies, err = x.score(ctx, tasks, x.methods...); err != nil || len(x.layers) == 0 {
		return r, err
	}

	// The main layer goes first, while the domains still hold its features.
	for i, layer := range slices.Concat([]string{x.layer}, x.layers) {
		accuracies := r.accuracies
		if i > 0 {
			if err := x.embed(ctx, layer); err != nil {
				return nil, err
			}
		}
		if i > 0 || accuracies[domain.SourceOnly] == nil || accuracies[domain.SDTM] == nil {
			if accuracies, err = x.score(ctx, tasks, domain.SourceOnly, domain.SDTM); err != nil {
				return nil, err
			}
		}
		r.layers = append(r.layers, layerResult{layerName(layer), x.domains[0].Vectors.Dim(1), mean(accuracies[domain.SourceOnly]), mean(accuracies[domain.SDTM])})
	}
	r.layers = append(r.layers[1:], r.layers[0])
	return r, nil
}
