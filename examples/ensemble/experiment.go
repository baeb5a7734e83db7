package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/quern/quern/data"
	"github.com/quern/quern/ensemble"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/report"
	"github.com/quern/quern/train"
)

// An experiment is what all trials have in common.
type experiment struct {
	flags options
	setting
	*data.Sets
	log io.Writer
}

// A trial is one ensemble.
type trial struct {
	name   string
	method ensemble.Method
	mu     float64

	model *ensemble.Model
	test  []*train.Metrics // by the number of members
}

func newExperiment(ctx context.Context, o options, log io.Writer) (_ *experiment, err error) {
	x := &experiment{flags: o, log: log}
	if x.Sets, err = o.Open(ctx, settings[o.setting].open, log); err != nil {
		return nil, err
	}
	x.setting = settings[cmp.Or(o.setting, defaultSetting(x.Train))]
	x.model, x.epochs = cmp.Or(o.model, x.model), cmp.Or(o.epochs, x.epochs)
	x.batch, x.rate = cmp.Or(o.batch, x.batch), cmp.Or(o.rate, x.rate)
	switch {
	case x.Validation != nil:
	case x.holdOut == 0 && x.model == paperMLP: // too small to memorise its training set
		x.Validation = x.Train
	default:
		if x.Train, x.Validation, err = data.Split(x.Train, cmp.Or(x.holdOut, 0.1), o.Seed); err != nil {
			return nil, err
		}
	}
	x.logf("%s, %d epochs a member on %d images; class errors from %s", x.model, x.epochs, x.Train.Len(), x.validation())
	return x, nil
}

// validation names the images that give the class errors.
func (x *experiment) validation() string {
	if x.Validation == x.Train {
		return "the training set"
	}
	return fmt.Sprintf("%d validation images", x.Validation.Len())
}

// run trains or resumes t in its own folder under root, and tests it.
func (x *experiment) run(ctx context.Context, t *trial, root string) (err error) {
	folder := filepath.Join(root, t.name)
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	shareFirstMember(root, folder)

	progress := report.NewProgress(x.log)
	build := func(index int, rng *rand.Rand) (layers.Module, error) {
		x.logf("%s, member %d of %d", t.name, index+1, x.flags.members)
		progress = report.NewProgress(x.log)
		return newModel(x.model, rng, x.Train.Info())
	}
	member := x.config(x.flags.Seed)
	member.Validation, member.Checkpoint, member.Resume = x.Validation, folder, true
	member.OnStep = func(p train.Progress) error { return progress.Step(p) }
	member.OnEpoch = func(e train.Epoch) error { return progress.Epoch(e) }
	t.model, err = ensemble.Fit(ctx, build, x.Train, ensemble.Config{
		Members: x.flags.members, Method: t.method, Target: x.flags.target,
		Mu: t.mu, Rule: ensemble.Rule(x.flags.rule), HardErrors: x.flags.hard,
		Train: member, OnMember: x.logMember,
	})
	progress.Clear()
	if errors.Is(err, ensemble.ErrWeak) {
		x.logf("%s ends early: %v", t.name, err)
	} else if err != nil {
		return err
	}
	t.test, err = t.model.EvaluateEach(ctx, x.Test)
	return err
}

// shareFirstMember starts folder from another trial's first member, which is the same for
// every method. Resuming checks that it is.
func shareFirstMember(root, folder string) {
	const first = "member-1.ckpt"
	others, _ := os.ReadDir(root)
	for _, other := range others {
		// This fails if folder has its own, or where links do not exist: it then trains one.
		_ = os.Link(filepath.Join(root, other.Name(), first), filepath.Join(folder, first))
	}
}

func (x *experiment) logMember(e ensemble.Members) error {
	m := e[len(e)-1]
	line := fmt.Sprintf("weighted error %.4f  alpha %.3f  the vote's validation accuracy %.2f%%", m.Error, m.Alpha, 100*m.Accuracy)
	if m.Bound > 0 {
		line += fmt.Sprintf("  always-hard classes %.0f%% (bound %.1f%%)", 100*m.AlwaysHard, 100*m.Bound)
	}
	x.logf("%s", line)
	return nil
}

func (x *experiment) logf(format string, args ...any) {
	_, _ = fmt.Fprintf(x.log, format+"\n", args...)
}
