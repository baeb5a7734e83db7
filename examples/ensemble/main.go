// Ensemble compares class-weighted boosting with a plain average and with sample-weighted
// boosting, and prints their test errors beside the paper's. docs/ensemble.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/quern/quern/ensemble"
	"github.com/quern/quern/examples/internal/program"
)

type options struct {
	program.Flags
	sweep, hard   bool
	methods, rule string
	members       int
	mu, target    float64

	setting, model string
	epochs, batch  int
	rate           float64
}

func main() {
	program.Check(run(program.Context(), parse(os.Args[1:]), os.Stdout, os.Stderr))
}

func parse(args []string) (o options) {
	f := o.NewSet("ensemble", "the models, the plots and the checkpoints; a run that is there is resumed")
	f.StringVar(&o.methods, "methods", "class,average,sample", "the methods to train")
	f.IntVar(&o.members, "members", 4, "members of each ensemble")
	f.Float64Var(&o.target, "target", 0, "stop adding members at this validation accuracy, from 0 to 1")
	f.Float64Var(&o.mu, "mu", 0.7, "mu of class boosting")
	f.BoolVar(&o.sweep, "sweep", false, "also run class boosting with mu 0.3, 0.5 and 0.7")
	f.StringVar(&o.rule, "rule", "paper", "update of the class weights: paper or code")
	f.BoolVar(&o.hard, "hard", false, "use hard class errors instead of soft ones")
	f.StringVar(&o.setting, "setting", "", "mnist, cifar, short or imagenet (default: mnist for idx data, else short)")
	f.StringVar(&o.model, "model", "", "mlp50, resnet20, resnet56, densenet100, resnet50, alexnet, ... (default: the setting's)")
	f.IntVar(&o.epochs, "epochs", 0, "epochs a member; the schedule scales with it (default: the setting's)")
	f.IntVar(&o.batch, "batch", 0, "images in a step (default: the setting's)")
	f.Float64Var(&o.rate, "lr", 0, "first learning rate (default: the setting's)")
	program.Parse(f, args)
	return o
}

func run(ctx context.Context, o options, stdout, stderr io.Writer) error {
	trials, err := o.trials()
	if err != nil {
		return err
	}
	x, err := newExperiment(ctx, o, stderr)
	if err != nil {
		return err
	}
	folder := o.Out
	if folder == "" { // the trials share their first member through its checkpoint
		if folder, err = os.MkdirTemp("", "quern-ensemble-"); err != nil {
			return err
		}
		defer os.RemoveAll(folder)
	}
	for _, t := range trials {
		if err := x.run(ctx, t, folder); errors.Is(err, context.Canceled) && o.Out != "" {
			return errors.New("interrupted: the same command resumes the run")
		} else if err != nil {
			return err
		}
	}

	r := newResults(x, trials)
	if o.Out != "" {
		if err := r.save(o.Out); err != nil {
			return err
		}
	}
	if o.JSON {
		return r.writeJSON(stdout)
	}
	_, err = io.WriteString(stdout, r.tables())
	return err
}

// trials lists the ensembles that the flags ask for.
func (o options) trials() ([]*trial, error) {
	methods := strings.Split(o.methods, ",")
	switch _, known := settings[o.setting]; {
	case o.setting != "" && !known:
		return nil, fmt.Errorf("unknown -setting %q: choose mnist, cifar, short or imagenet", o.setting)
	case o.members < 1:
		return nil, fmt.Errorf("-members must be at least 1, not %d", o.members)
	case !(o.mu > 0):
		return nil, fmt.Errorf("-mu must be above 0, not %v", o.mu)
	case o.sweep && !slices.Contains(methods, string(ensemble.ClassBoost)):
		return nil, errors.New("-sweep needs class among the -methods")
	}
	var trials []*trial
	add := func(t trial) {
		if !slices.ContainsFunc(trials, func(other *trial) bool { return other.name == t.name }) {
			trials = append(trials, &t)
		}
	}
	for _, name := range methods {
		switch method := ensemble.Method(name); method {
		case ensemble.ClassBoost:
			mus := []float64{o.mu}
			if o.sweep {
				mus = append(mus, 0.3, 0.5, 0.7)
			}
			for _, mu := range mus {
				add(trial{name: fmt.Sprint("class-", mu), method: method, mu: mu})
			}
		case ensemble.Average, ensemble.SampleBoost:
			add(trial{name: name, method: method})
		default:
			return nil, fmt.Errorf("unknown method %q: -methods takes any of class, average and sample, with commas", name)
		}
	}
	return trials, nil
}
