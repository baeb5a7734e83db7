// Attention compares two-stage training (CTCNN and BGCNN) with plain training at equal
// epochs, and attention activations with ReLU, over several seeds. docs/pretrain.md
// describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

type options struct {
	data, out           string
	seed                uint64
	json                bool
	tables              string
	seeds, epochs, size int
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the step
	if err := run(ctx, parse(os.Args[1:]), os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func parse(args []string) (o options) {
	f := flag.NewFlagSet("attention", flag.ExitOnError)
	f.StringVar(&o.data, "data", "", "labelled images (default: the built-in sample of Fashion-MNIST)")
	f.StringVar(&o.out, "out", "", "folder for the models, the plots and the results; runs that are there are not repeated")
	f.Uint64Var(&o.seed, "seed", 0, "the first seed")
	f.IntVar(&o.seeds, "seeds", 3, "runs of each variant, with consecutive seeds")
	f.BoolVar(&o.json, "json", false, "print the result as JSON")
	f.StringVar(&o.tables, "tables", "", "the paper's other tables: all, or any of "+tableNames+", with commas")
	f.IntVar(&o.epochs, "epochs", 0, "epochs of a run, both stages together (default 50, or 6 for the sample)")
	f.IntVar(&o.size, "size", 0, "side of the square that images are fitted into (default 48, or 28 for the sample)")
	_ = f.Parse(args) // it exits on an error
	if f.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q: data is given with -data\n", f.Arg(0))
		os.Exit(2)
	}
	return o
}

func run(ctx context.Context, o options, stdout, stderr io.Writer) error {
	tables, err := chooseTables(o.tables)
	if err != nil {
		return err
	}
	x, err := newExperiment(ctx, o, stderr)
	if err != nil {
		return err
	}
	for _, v := range variantsOf(tables) {
		if err := x.measure(ctx, v); errors.Is(err, context.Canceled) && o.out != "" {
			return errors.New("interrupted: the same command continues after the finished runs")
		} else if err != nil {
			return err
		}
	}
	if o.out != "" {
		if err := x.plot(tables); err != nil {
			return err
		}
	}
	if o.json {
		return x.writeJSON(stdout, tables)
	}
	_, err = io.WriteString(stdout, x.format(tables))
	return err
}
