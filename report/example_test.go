package report_test

import (
	"log"
	"os"

	"github.com/quern/quern/report"
	"github.com/quern/quern/train"
)

func ExampleProgress() {
	progress := report.NewProgress(os.Stdout)
	config := train.Config{OnStep: progress.Step, OnEpoch: progress.Epoch}

	// train.Fit makes these calls, and so can a loop of your own.
	_ = config.OnStep(train.Progress{Epoch: 1, Epochs: 1, Step: 1, Steps: 1, Samples: 64, Loss: 0.5})
	_ = config.OnEpoch(train.Epoch{Number: 1, Loss: 0.5, Accuracy: 0.75})
	// Output: epoch 1/1  loss 0.5000  accuracy 75.0%
}

func ExampleConfusion() {
	counts := [][]int{{48, 2}, {5, 45}} // from train.Metrics.Confusion
	if err := report.Confusion("confusion.svg", counts, []string{"cat", "dog"}); err != nil {
		log.Fatal(err)
	}
}
