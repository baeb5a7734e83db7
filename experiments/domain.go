package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/quern/quern/data"
	"github.com/quern/quern/domain"
	"github.com/quern/quern/internal/program/domains"
)

// tasks returns those that can be scored, with the features of a layer.
func (l *lab) tasks(ctx context.Context, layer string) ([]domains.Task, error) {
	tasks, err := domains.Tasks(ctx, domains.Options{Run: l.Run, Backbone: l.backbone, Layer: layer})
	tasks = slices.DeleteFunc(tasks, func(t domains.Task) bool { return t.Target.Labels == nil })
	if err == nil && len(tasks) == 0 {
		err = errors.New("no target has labels to score by")
	}
	return tasks, err
}

// usedTasks returns the tasks at the default layer, and records them as the experiment's data.
func (l *lab) usedTasks(ctx context.Context) ([]domains.Task, error) {
	tasks, err := l.tasks(ctx, "")
	for _, t := range tasks {
		err = errors.Join(err, l.uses(t.Target.Embeddings))
	}
	return tasks, err
}

// adapt returns each method's accuracy on each task, and last their mean.
func (l *lab) adapt(ctx context.Context, tasks []domains.Task, methods ...domain.Config) ([][]figure, error) {
	figures, means := make([][]figure, len(methods)), make([]float64, len(methods))
	for _, t := range tasks {
		l.Logf("adapting %v", t)
		models, err := domain.FitEach(ctx, t.Source.Embeddings, t.Target.Embeddings, methods...)
		if err != nil {
			return nil, fmt.Errorf("%v: %w", t, err)
		}
		for i, model := range models {
			right, err := t.Accuracy(ctx, model)
			if err != nil {
				return nil, err
			}
			figures[i] = append(figures[i], percent(heading(t, tasks), right))
			means[i] += right / float64(len(tasks))
		}
	}
	for i, mean := range means {
		figures[i] = append(figures[i], percent("mean", mean))
	}
	return figures, nil
}

// heading names a task by its domains' initials, unless another task has the same.
func heading(t domains.Task, tasks []domains.Task) string {
	initials := func(t domains.Task) string {
		return strings.ToUpper(fmt.Sprintf("%.1s→%.1s", t.Source.Name, t.Target.Name))
	}
	if slices.ContainsFunc(tasks, func(other domains.Task) bool { return other != t && initials(other) == initials(t) }) {
		return t.String()
	}
	return initials(t)
}

func compareMethods(ctx context.Context, l *lab) (rows []row, err error) {
	tasks, err := l.usedTasks(ctx)
	var wanted []domain.Config
	// The methods share projections, so the first row fits them all.
	all := sync.OnceValues(func() ([][]figure, error) { return l.adapt(ctx, tasks, wanted...) })
	for _, method := range domain.Methods() {
		at := len(wanted)
		if l.wants(string(method)) {
			wanted = append(wanted, domain.Config{Method: method})
		}
		rows = append(rows, row{string(method), func(context.Context, trial) ([]figure, error) {
			figures, err := all()
			if err != nil {
				return nil, err
			}
			return figures[at], nil
		}})
	}
	return rows, err
}

func compareLayers(names ...string) plan {
	return func(ctx context.Context, l *lab) (rows []row, err error) {
		_, err = l.usedTasks(ctx)
		for _, layer := range names {
			rows = append(rows, row{layer, func(ctx context.Context, _ trial) ([]figure, error) {
				tasks, err := l.tasks(ctx, layer)
				if err != nil {
					return nil, err
				}
				figures, err := l.adapt(ctx, tasks, domain.Config{Method: domain.SourceOnly}, domain.Config{Method: domain.SDTM})
				if err != nil {
					return nil, err
				}
				return []figure{
					{Column: "source", Value: figures[0][len(tasks)].Value},
					{Column: "sdtm", Value: figures[1][len(tasks)].Value},
					{Column: "features", Value: float64(tasks[0].Source.Vectors.Dim(1))},
				}, nil
			}})
		}
		return rows, err
	}
}

// newSamples adapts to so many of a target's rows, in rising order, and scores on those that are left.
func newSamples(source, target string, counts ...int) plan {
	return func(ctx context.Context, l *lab) ([]row, error) {
		tasks, err := l.usedTasks(ctx)
		if err != nil {
			return nil, err
		}
		most := counts[len(counts)-1]
		at := slices.IndexFunc(tasks, func(t domains.Task) bool {
			return strings.HasPrefix(t.Source.Name, source) && strings.HasPrefix(t.Target.Name, target) && t.Target.Len() > most
		})
		if at < 0 {
			return nil, fmt.Errorf("-data needs the domains %s and %s, with more than %d rows in the second", source, target, most)
		}
		from, all := tasks[at].Source, tasks[at].Target
		return []row{{"sdtm", func(ctx context.Context, t trial) (figures []figure, err error) {
			order := rand.New(rand.NewPCG(1, t.seed)).Perm(all.Len())
			unseen := *all
			unseen.Vectors, unseen.Labels = all.Vectors.Gather(0, order[most:]), data.Labels(data.Subset(all, order[most:]))
			for _, n := range counts {
				model, err := domain.Fit(ctx, from.Embeddings, data.Embeddings{Vectors: all.Vectors.Gather(0, order[:n])}, domain.Config{})
				if err != nil {
					return nil, err
				}
				right, err := domains.Task{Source: from, Target: &unseen}.Accuracy(ctx, model)
				if err != nil {
					return nil, err
				}
				figures = append(figures, percent(fmt.Sprint(n, " rows"), right))
			}
			return figures, nil
		}}}, nil
	}
}
