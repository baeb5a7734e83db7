// Distributed trains a small convolutional network on all the ranks that an MPI launcher
// starts, or alone. The batch is the same at any number of ranks, and so is the result,
// apart from rounding. docs/distributed.md describes it.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/edges/program"
	"github.com/quern/quern/models"
	"github.com/quern/quern/mpi"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/report"
	"github.com/quern/quern/train"
)

type options struct {
	program.Run
	epochs, batch int
}

type result struct {
	Ranks    int     `json:"ranks"`
	Accuracy float64 `json:"accuracy"`
	Seconds  float64 `json:"seconds"` // of training
}

func main() {
	o, ctx := parse(os.Args[1:]), program.Context()
	world, err := mpi.Open(ctx)
	program.Exit(err)
	// Every rank learns of any rank's error, so one reports it for all.
	err = train.Agree(world, run(ctx, o, world, os.Stdout, os.Stderr))
	if err != nil && world.Rank() == 0 {
		fmt.Fprintln(os.Stderr, err)
	}
	program.Exit(world.Close())
	if err != nil {
		os.Exit(1)
	}
}

func parse(args []string) (o options) {
	f := flag.NewFlagSet("distributed", flag.ExitOnError)
	f.IntVar(&o.epochs, "epochs", 5, "passes over the training set")
	f.IntVar(&o.batch, "batch", 256, "images in a step, over all the ranks")
	o.Parse(f, args)
	return o
}

func run(ctx context.Context, o options, group train.Group, stdout, stderr io.Writer) error {
	if o.epochs < 1 || o.batch < 1 {
		return fmt.Errorf("-epochs (%d) and -batch (%d) must be at least 1", o.epochs, o.batch)
	}
	if group.Rank() != 0 {
		o.Out, stdout, stderr = "", io.Discard, io.Discard
	}
	o.Log = stderr
	progress := report.NewProgress(stderr)
	defer progress.Clear()
	config := train.Config{
		Group: group, Epochs: o.epochs, BatchSize: o.batch, Seed: o.Seed,
		Optimizer: optim.Adam{LR: 0.004}, Schedule: optim.Cosine, OnStep: progress.Step, OnEpoch: progress.Epoch,
	}
	if o.Out != "" {
		if err := os.MkdirAll(o.Out, 0o777); err != nil {
			return err
		}
		config.Checkpoint, config.Resume = filepath.Join(o.Out, "run.ckpt"), true
	}

	sets, err := o.Open(ctx, data.Options{})
	if err != nil {
		return err
	}
	info := sets.Train.Info()
	net, err := models.New("cnn", rand.New(rand.NewPCG(o.Seed, 0)), info.Shape, len(info.Classes))
	if err := train.Agree(group, err); err != nil { // it waits for all, so that loading is not timed
		return err
	}

	start := time.Now()
	trained, err := train.Fit(ctx, net, sets.Train, config)
	if errors.Is(err, context.Canceled) && o.Out != "" {
		return fmt.Errorf("%w: the same command resumes the run, on any number of ranks", err)
	} else if err != nil || group.Rank() != 0 {
		return err
	}
	r := result{Ranks: group.Size(), Seconds: time.Since(start).Seconds()}

	if r.Accuracy, err = finish(ctx, trained, sets.Test, o.Out); err != nil {
		return err
	}
	if o.JSON {
		return json.NewEncoder(stdout).Encode(r)
	}
	_, err = fmt.Fprintf(stdout, "ranks %d, training %.1f s, test accuracy %.1f%%\n", r.Ranks, r.Seconds, 100*r.Accuracy)
	return err
}

// finish saves the model, if there is a folder for it, and returns its test accuracy.
func finish(ctx context.Context, trained *train.Model, test data.Dataset, out string) (float64, error) {
	model, err := trained.Freeze()
	if err == nil && out != "" {
		err = cmp.Or(model.Save(filepath.Join(out, "model.quern")), report.Loss(filepath.Join(out, "loss.png"), trained.History))
	}
	if err != nil {
		return 0, err
	}
	metrics, err := train.Evaluate(ctx, model, test)
	if err != nil {
		return 0, err
	}
	return metrics.Accuracy(), nil
}
