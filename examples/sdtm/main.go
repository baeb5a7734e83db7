// Sdtm adapts a classifier from each domain to each other one, by SDTM, JDA and their
// baselines, and prints the accuracies beside the published ones. docs/domain.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/quern/quern/domain"
	"github.com/quern/quern/examples/internal/program"
)

type options struct {
	program.Flags

	methods         []domain.Method
	keep            domain.Method
	source, target  string
	unlabelled      string
	variables       domain.Variables
	backbone, layer string
	layers          []string
}

func main() {
	program.Check(run(program.Context(), parse(os.Args[1:]), os.Stdout, os.Stderr))
}

func parse(args []string) options {
	o := options{methods: domain.Methods()}
	f := o.NewSet("sdtm", "the first task's model and plots")
	f.Lookup("data").Usage = "a folder with a .mat or .npy file for each domain, or a folder or zip with a folder of images for each\n(default: the built-in sample of Fashion-MNIST, clean and degraded)"
	f.Lookup("seed").Usage = "seed of the built-in sample's noise and network; the methods are not random"
	f.Func("methods", fmt.Sprint("some of ", o.methods, ", with commas (default: all)"), func(list string) error {
		o.methods = nil
		for name := range strings.SplitSeq(list, ",") {
			if !slices.Contains(domain.Methods(), domain.Method(name)) {
				return fmt.Errorf("unknown method %q", name)
			}
			o.methods = append(o.methods, domain.Method(name))
		}
		return nil
	})
	f.StringVar((*string)(&o.keep), "save", string(domain.SDTM), "the method whose model -out receives")
	f.StringVar(&o.source, "source", "", "only the tasks from this domain")
	f.StringVar(&o.target, "target", "", "only the tasks to this domain")
	f.StringVar(&o.unlabelled, "unlabelled", "", "a domain whose folders, or whose file's other variables, are not classes")
	f.StringVar(&o.variables.Features, "features", "", "the variable with the features in .mat files, if they are ambiguous")
	f.StringVar(&o.variables.Labels, "labels", "", "the variable with the labels, likewise")
	f.StringVar(&o.backbone, "backbone", "", "a .quern or .onnx network that gives images their features (default: their pixels)")
	f.StringVar(&o.layer, "layer", "", "the backbone's layer (default: the input of its last linear layer)")
	f.Func("layers", "other layers to compare it with, with commas", func(list string) error {
		o.layers = strings.Split(list, ",")
		return nil
	})
	program.Parse(f, args)
	return o
}

func run(ctx context.Context, o options, stdout, stderr io.Writer) error {
	if !slices.Contains(domain.Methods(), o.keep) {
		return fmt.Errorf("-save is %q: choose from %v", o.keep, domain.Methods())
	}
	if o.Out != "" {
		if err := os.MkdirAll(o.Out, 0o777); err != nil {
			return err
		}
	}
	x := &experiment{options: o, log: log.New(stderr, "", 0)}
	if err := x.open(ctx); err != nil {
		return err
	}
	tasks, err := x.tasks()
	if err != nil {
		return err
	}
	scored := slices.DeleteFunc(slices.Clone(tasks), func(t task) bool { return t.target.Labels == nil })
	if len(scored) == 0 && o.Out == "" {
		return errors.New("no target has labels to score by: give -out to save a model for it")
	}
	if o.Out != "" {
		if err := x.save(ctx, tasks[0]); err != nil {
			return err
		}
	}
	r, err := x.measure(ctx, scored)
	if err != nil {
		return err
	}
	if o.JSON {
		return r.writeJSON(stdout)
	}
	_, err = io.WriteString(stdout, r.tables())
	return err
}
