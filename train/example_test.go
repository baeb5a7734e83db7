package train_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
)

func xor() (layers.Module, data.Dataset) {
	x := tensor.From([]float32{0, 0, 0, 1, 1, 0, 1, 1}, 4, 2)
	set, err := data.FromTensor(x, []int{0, 1, 1, 0}, []string{"same", "different"})
	if err != nil {
		log.Fatal(err)
	}
	rng := rand.New(rand.NewPCG(1, 0))
	return layers.Sequential{layers.NewLinear(rng, 2, 8), layers.Tanh{}, layers.NewLinear(rng, 8, 2)}, set
}

func ExampleFit() {
	ctx := context.Background()
	net, set := xor()

	model, err := train.Fit(ctx, net, set, train.Config{Epochs: 60, Optimizer: optim.Adam{LR: 0.05}})
	if err != nil {
		log.Fatal(err)
	}
	metrics, err := train.Evaluate(ctx, model, set)
	if err != nil {
		log.Fatal(err)
	}
	frozen, err := model.Freeze() // to Save, or to serve
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(model.History), metrics.Accuracy(), metrics.Confusion(), frozen.Classes())
	// Output: 60 1 [[2 0] [0 2]] [same different]
}

func ExampleStepper() {
	net, set := xor()
	stepper := train.Stepper{Model: net, Optimizer: optim.New(layers.Parameters(net), optim.Adam{LR: 0.05})}
	loader := data.Loader{Data: set, BatchSize: 4, Shuffle: true}

	var loss float64
	for epoch := range 60 {
		for batch, err := range loader.Epoch(context.Background(), epoch, 0) {
			if err != nil {
				log.Fatal(err)
			}
			if loss, err = stepper.Step(batch); err != nil {
				log.Fatal(err)
			}
		}
	}
	fmt.Printf("loss %.1f after %d steps\n", loss, stepper.Steps)
	// Output: loss 0.0 after 60 steps
}
