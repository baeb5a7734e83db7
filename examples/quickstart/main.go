// Quickstart trains a small convolutional network on images and saves it for serving.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/quern/quern/data"
	"github.com/quern/quern/data/sample"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/models"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/report"
	"github.com/quern/quern/train"
)

func main() {
	path := flag.String("data", "", "labelled images (default: the built-in sample of Fashion-MNIST)")
	out := flag.String("out", "", "folder for the model and the plots")
	seed := flag.Uint64("seed", 0, "seed of everything random")
	asJSON := flag.Bool("json", false, "print the result as JSON")
	flag.Parse()
	ctx := context.Background()
	if *out != "" {
		check(os.MkdirAll(*out, 0o777))
	}

	var sets *data.Sets
	if opts := (data.Options{Seed: *seed}); *path == "" {
		sets = must(sample.Open(ctx, opts))
	} else {
		sets = must(data.Open(ctx, *path, opts))
	}
	for _, note := range sets.Notes {
		fmt.Fprintln(os.Stderr, note)
	}
	info := sets.Train.Info()
	net := must(models.New("cnn", rand.New(rand.NewPCG(*seed, 0)), info.Shape[0], info.Shape[1], info.Shape[2], len(info.Classes)))

	progress := report.NewProgress(os.Stderr)
	history := must(train.Fit(ctx, net, sets.Train, train.Config{
		Epochs: 5, Seed: *seed, Optimizer: optim.Adam{LR: 0.002}, Schedule: optim.Cosine,
		Validation: sets.Val, OnStep: progress.Step, OnEpoch: progress.Epoch,
	}))
	model := must(infer.Freeze(net, infer.Spec{Preprocess: info.Preprocess, Classes: info.Classes}))
	metrics := must(train.Evaluate(ctx, model, sets.Test))

	if *out != "" {
		check(model.Save(filepath.Join(*out, "model.quern")))
		check(report.Loss(filepath.Join(*out, "loss.png"), history))
		check(report.Confusion(filepath.Join(*out, "confusion.png"), metrics.Confusion(), info.Classes))
	}
	if *asJSON {
		fmt.Printf("{\"accuracy\": %v}\n", metrics.Accuracy())
	} else {
		fmt.Printf("test accuracy %.1f%%\n", 100*metrics.Accuracy())
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.SetFlags(0)
		log.Fatal(err)
	}
}
