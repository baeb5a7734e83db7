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
	"github.com/quern/quern/models"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/report"
	"github.com/quern/quern/train"
)

var (
	path   = flag.String("data", "", "labelled images (default: the built-in sample of Fashion-MNIST)")
	out    = flag.String("out", "", "folder for the model and its loss curve")
	seed   = flag.Uint64("seed", 0, "seed of everything random")
	asJSON = flag.Bool("json", false, "print the result as JSON")
)

func main() {
	flag.Parse()
	check(os.MkdirAll(filepath.Clean(*out), 0o777)) // before training, so that a bad folder costs nothing
	ctx := context.Background()

	sets, err := sample.Open(ctx, data.Options{})
	if *path != "" {
		sets, err = data.Open(ctx, *path, data.Options{Seed: *seed})
	}
	check(err)
	for _, note := range sets.Notes {
		fmt.Fprintln(os.Stderr, note)
	}

	info := sets.Train.Info()
	net, err := models.New("cnn", rand.New(rand.NewPCG(*seed, 0)), info.Shape, len(info.Classes))
	check(err)
	model, err := train.Fit(ctx, net, sets.Train, train.Config{
		Epochs:    5,
		Seed:      *seed,
		Optimizer: optim.Adam{LR: 0.002},
		Schedule:  optim.Cosine,
		OnEpoch:   report.NewProgress(os.Stderr).Epoch,
	})
	check(err)

	if *out != "" {
		frozen, err := model.Freeze()
		check(err)
		check(frozen.Save(filepath.Join(*out, "model.quern")))
		check(report.Loss(filepath.Join(*out, "loss.png"), model.History))
	}

	metrics, err := train.Evaluate(ctx, model, sets.Test)
	check(err)
	if *asJSON {
		fmt.Printf("{\"accuracy\": %v}\n", metrics.Accuracy())
	} else {
		fmt.Printf("test accuracy %.1f%%\n", 100*metrics.Accuracy())
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
