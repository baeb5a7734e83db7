// Triplet trains the residual triplet network, classifies by the nearest class centre,
// and draws the embedding and the results of image search. docs/triplet.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/quern/quern/examples/internal/program"
	"github.com/quern/quern/triplet"
)

type options struct {
	program.Flags
	test string

	ablations, unseen bool
	limit, seeds      int
	holdOut           float64
	backbone, layer   string

	name    string
	changes setting // its zero fields leave the named setting as it is
}

func main() {
	program.Check(run(program.Context(), parse(os.Args[1:]), os.Stdout, os.Stderr))
}

func parse(args []string) (o options) {
	f := o.NewSet("triplet", "the model, the index, the plots and the checkpoint; a run that is there is resumed")
	f.StringVar(&o.test, "test", "", "a separate test set")
	f.BoolVar(&o.ablations, "ablations", false, "compare the paper's variants of the loss, and a softmax head")
	f.IntVar(&o.seeds, "seeds", 3, "runs of each ablation")
	f.BoolVar(&o.unseen, "unseen", false, "train on half of the classes, and test on the others")
	f.IntVar(&o.limit, "limit", 0, "use only the first so many training images")
	f.Float64Var(&o.holdOut, "validation", 0, "share of the training images to hold out, and score after each epoch")
	f.StringVar(&o.backbone, "backbone", "", "a .quern model: train only a dense layer on its features")
	f.StringVar(&o.layer, "layer", "", "the backbone's layer (default: what its classifier sees)")

	f.StringVar(&o.name, "setting", "", "small, mnist, cifar, paper or head (default: head with -backbone, small for grey images, else cifar)")
	s := &o.changes
	f.IntVar(&s.epochs, "epochs", 0, "epochs; this and the flags below default to the setting's")
	f.IntVar(&s.batches.Steps, "steps", 0, "steps in an epoch")
	f.IntVar(&s.network.Width, "width", 0, "channels of the network's stem; the paper has 64")
	f.IntVar(&s.network.Outputs, "outputs", 0, "length of the embedding")
	f.IntVar(&s.loss.Positives, "positives", 0, "farthest positives of each anchor")
	f.IntVar(&s.loss.Negatives, "negatives", 0, "nearest negatives of each anchor")
	f.Float64Var(&s.rate, "lr", 0, "highest learning rate")
	program.Parse(f, args)
	return o
}

func run(ctx context.Context, o options, stdout, stderr io.Writer) error {
	if err := o.check(); err != nil {
		return err
	}
	x, err := newExperiment(ctx, o, stderr)
	if err != nil {
		return err
	}
	if o.ablations {
		return x.ablate(ctx, stdout)
	}
	c, err := x.fit(ctx)
	if errors.Is(err, context.Canceled) && o.Out != "" {
		return errors.New("interrupted: the same command resumes the run")
	} else if err != nil {
		return err
	}
	if o.unseen { // their training images place the centres, and have had no other use
		if c, err = triplet.New(ctx, c.Head().Embedder, x.gallery.input); err != nil {
			return err
		}
	}
	r, err := x.measure(ctx, c)
	if err != nil {
		return err
	}
	if o.Out != "" {
		if err := x.save(c, r); err != nil {
			return err
		}
	}
	return r.write(stdout, o.JSON)
}

func (o options) check() error {
	s := o.changes
	switch _, known := settings[o.name]; {
	case o.name != "" && !known:
		return fmt.Errorf("unknown -setting %q: choose small, mnist, cifar, paper or head", o.name)
	case min(o.limit, s.network.Width, s.network.Outputs) < 0 || o.seeds < 1:
		return errors.New("-limit, -width, -outputs and -seeds must be positive")
	case s.network.Width > 1024 || s.network.Outputs > 65536:
		return errors.New("-width goes up to 1024, and -outputs to 65536")
	case o.ablations && (o.unseen || o.Out != ""):
		return errors.New("-ablations prints a table, and takes neither -unseen nor -out")
	case o.layer != "" && o.backbone == "":
		return errors.New("-layer needs a -backbone")
	}
	return nil
}
