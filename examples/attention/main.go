// Attention compares two-stage training (CTCNN and BGCNN) with plain training at equal
// epochs, and attention activations with ReLU, over several seeds. docs/pretrain.md
// describes it.
package main

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/quern/quern/examples/internal/program"
)

type options struct {
	program.Flags
	tables              string
	seeds, epochs, size int
}

func main() {
	program.Check(run(program.Context(), parse(os.Args[1:]), os.Stdout, os.Stderr))
}

func parse(args []string) (o options) {
	f := o.NewSet("attention", "the models, the plots and the results; runs that are there are not repeated")
	f.Lookup("seed").Usage = "the first seed"
	f.IntVar(&o.seeds, "seeds", 3, "runs of each variant, with consecutive seeds")
	f.StringVar(&o.tables, "tables", "", "the paper's other tables: all, or any of "+tableNames+", with commas")
	f.IntVar(&o.epochs, "epochs", 0, "epochs of a run, both stages together (default 50, or 6 for the sample)")
	f.IntVar(&o.size, "size", 0, "side of the square that images are fitted into (default 48, or 28 for the sample)")
	program.Parse(f, args)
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
		if err := x.measure(ctx, v); errors.Is(err, context.Canceled) && o.Out != "" {
			return errors.New("interrupted: the same command continues after the finished runs")
		} else if err != nil {
			return err
		}
	}
	if o.Out != "" {
		if err := x.plot(tables); err != nil {
			return err
		}
	}
	if o.JSON {
		return x.writeJSON(stdout, tables)
	}
	_, err = io.WriteString(stdout, x.format(tables))
	return err
}
