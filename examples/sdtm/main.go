// Sdtm adapts a classifier from each domain to each other one, by SDTM, JDA and their
// baselines, and prints the accuracies beside the published ones. docs/domain.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/quern/quern/domain"
)

type options struct {
	data, out string
	seed      uint64
	json      bool

	methods         []domain.Method
	keep            domain.Method
	source, target  string
	unlabelled      string
	variables       domain.Variables
	backbone, layer string
	layers          []string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop)
	if err := run(ctx, parse(os.Args[1:]), os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func parse(args []string) options {
	o := options{methods: domain.Methods()}
	f := flag.NewFlagSet("sdtm", flag.ExitOnError)
	f.StringVar(&o.data, "data", "", "a folder with a .mat or .npy file for each domain, or a folder or zip with a folder of images for each\n(default: the built-in sample of Fashion-MNIST, clean and degraded)")
	f.StringVar(&o.out, "out", "", "folder for the first task's model and plots")
	f.Uint64Var(&o.seed, "seed", 0, "seed of the built-in sample's noise and network; the methods are not random")
	f.BoolVar(&o.json, "json", false, "print the result as JSON")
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
	_ = f.Parse(args) // it exits on an error
	if f.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q: data is given with -data\n", f.Arg(0))
		os.Exit(2)
	}
	return o
}

func run(ctx context.Context, o options, stdout, stderr io.Writer) error {
	if !slices.Contains(domain.Methods(), o.keep) {
		return fmt.Errorf("-save is %q: choose from %v", o.keep, domain.Methods())
	}
	if o.out != "" {
		if err := os.MkdirAll(o.out, 0o777); err != nil {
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
	if len(scored) == 0 && o.out == "" {
		return errors.New("no target has labels to score by: give -out to save a model for it")
	}
	if o.out != "" {
		if err := x.save(ctx, tasks[0]); err != nil {
			return err
		}
	}
	r, err := x.measure(ctx, scored)
	if err != nil {
		return err
	}
	if o.json {
		return r.writeJSON(stdout)
	}
	_, err = io.WriteString(stdout, r.tables())
	return err
}
