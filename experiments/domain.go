package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/quern/quern/data"
	"github.com/quern/quern/domain"
	"github.com/quern/quern/internal/edges/program"
	"github.com/quern/quern/internal/edges/program/domains"
)

// tasks returns those that can be scored, with the features of a layer.
func (l *lab) tasks(ctx context.Context, layer string) []domains.Task {
	tasks := domains.Tasks(ctx, domains.Options{Run: l.Run, Backbone: l.backbone, Layer: layer})
	tasks = slices.DeleteFunc(tasks, func(t domains.Task) bool { return t.Target.Labels == nil })
	if len(tasks) == 0 {
		program.Failf("no target has labels to score by")
	}
	if layer == "" { // a plan's own call, which all runs make
		for _, t := range tasks {
			l.uses(t.Target.Embeddings)
		}
	}
	return tasks
}

// adapt returns each method's mean accuracy, and then that on each task.
func (l *lab) adapt(ctx context.Context, tasks []domains.Task, methods ...domain.Config) [][]figure {
	figures, sums := make([][]figure, len(methods)), make([]float64, len(methods))
	for _, t := range tasks {
		l.Logf("adapting %v", t)
		for i, model := range program.Must(domain.FitEach(ctx, t.Source.Embeddings, t.Target.Embeddings, methods...)) {
			right := t.Target.Accuracy(ctx, model)
			figures[i], sums[i] = append(figures[i], percent(heading(t, tasks), right)), sums[i]+right
		}
	}
	for i, sum := range sums {
		figures[i] = slices.Insert(figures[i], 0, percent("mean", sum/float64(len(tasks))))
	}
	return figures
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

func compareMethods(ctx context.Context, l *lab) (rows []row) {
	tasks, wanted := l.tasks(ctx, ""), []domain.Config{}
	// The methods share projections, so the first row fits them all.
	all := sync.OnceValue(func() [][]figure { return l.adapt(ctx, tasks, wanted...) })
	for _, method := range domain.Methods() {
		at := len(wanted)
		if l.wants(string(method)) {
			wanted = append(wanted, domain.Config{Method: method})
		}
		rows = append(rows, row{string(method), func(context.Context, trial) []figure { return all()[at] }})
	}
	return rows
}

func compareLayers(names ...string) plan {
	return func(ctx context.Context, l *lab) (rows []row) {
		l.tasks(ctx, "")
		for _, layer := range names {
			rows = append(rows, row{layer, func(ctx context.Context, _ trial) []figure {
				tasks := l.tasks(ctx, layer)
				figures := l.adapt(ctx, tasks, domain.Config{Method: domain.SourceOnly}, domain.Config{Method: domain.SDTM})
				return []figure{
					{Column: "source", Value: figures[0][0].Value},
					{Column: "sdtm", Value: figures[1][0].Value},
					{Column: "features", Value: float64(tasks[0].Source.Vectors.Dim(1))},
				}
			}})
		}
		return rows
	}
}

// newSamples adapts to so many of a target's rows, and scores on those that the largest count leaves.
func newSamples(source, target string, counts ...int) plan {
	return func(ctx context.Context, l *lab) []row {
		tasks, most := l.tasks(ctx, ""), slices.Max(counts)
		at := slices.IndexFunc(tasks, func(t domains.Task) bool {
			return strings.HasPrefix(t.Source.Name, source) && strings.HasPrefix(t.Target.Name, target) && t.Target.Len() > most
		})
		if at < 0 {
			program.Failf("-data needs the domains %s and %s, with more than %d rows in the second", source, target, most)
		}
		from, all := tasks[at].Source, tasks[at].Target
		return []row{{"sdtm", func(ctx context.Context, t trial) (figures []figure) {
			order, unseen := rand.New(rand.NewPCG(1, t.seed)).Perm(all.Len()), *all
			unseen.Vectors, unseen.Labels = all.Vectors.Gather(0, order[most:]), data.Labels(data.Subset(all, order[most:]))
			for _, n := range counts {
				model := program.Must(domain.Fit(ctx, from.Embeddings, data.Embeddings{Vectors: all.Vectors.Gather(0, order[:n])}, domain.Config{}))
				figures = append(figures, percent(fmt.Sprint(n, " rows"), unseen.Accuracy(ctx, model)))
			}
			return figures
		}}}
	}
}
