// Package domains finds the domains in a program's -data, gives each its features, and
// pairs them into tasks for package domain.
package domains

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/quern/quern/data"
	"github.com/quern/quern/domain"
	"github.com/quern/quern/internal/edges/program"
)

// A Domain is one kind of samples.
type Domain struct {
	Name   string
	Images data.Dataset // nil for a feature file
	data.Embeddings
}

// A Task is to adapt from a labelled source to a target.
type Task struct{ Source, Target *Domain }

func (t Task) String() string { return fmt.Sprintf("%q to %q", t.Source.Name, t.Target.Name) }

// Options are the flags that choose the features and the tasks. All but Run may be empty.
type Options struct {
	*program.Run
	Backbone, Layer string // the network that gives images their features, and where it is cut
	Source, Target  string // only the tasks from, and to, these domains
	Unlabelled      string // a domain whose folders or labels are not classes
}

// Tasks pairs each labelled domain with each other one, as far as o allows.
func Tasks(ctx context.Context, o Options) (tasks []Task) {
	all := o.open(ctx)
	for _, s := range all {
		o.Logf("%q: %d rows, %d features, %d classes", s.Name, s.Len(), s.Vectors.Dim(1), len(s.Classes))
		for _, t := range all {
			if s != t && s.Labels != nil && cmp.Or(o.Source, s.Name) == s.Name && cmp.Or(o.Target, t.Name) == t.Name {
				tasks = append(tasks, Task{s, t})
			}
		}
	}
	if len(tasks) == 0 {
		program.Failf("there is no task: a source needs labels or class folders, and another domain as its target")
	}
	for _, t := range tasks {
		truth, note := domain.LabelsIn(t.Target.Embeddings, t.Source.Classes)
		switch have, want := t.Target.Vectors.Dim(1), t.Source.Vectors.Dim(1); {
		case have != want:
			program.Failf("%v: a row has %d features in the source, but %d in the target", t, want, have)
		case len(truth) > 0 && slices.Max(truth) == data.Unlabelled:
			program.Failf("%v: no class is in both domains: %s; if a domain's folders or labels are not classes, name it with -unlabelled", t, note)
		case len(truth) > 0 && note != "":
			o.Logf("%v: %s", t, note)
		}
	}
	return tasks
}

// Accuracy returns the share of d's rows that m gets right. They need labels.
func (d Domain) Accuracy(ctx context.Context, m *domain.Model) float64 {
	truth, _ := domain.LabelsIn(d.Embeddings, m.Classes)
	return program.Accuracy(program.Must(m.Predict(ctx, d.Vectors)), truth)
}
