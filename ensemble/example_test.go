package ensemble_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/quern/quern/data"
	"github.com/quern/quern/ensemble"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
)

func ExampleFit() {
	// Points around three centres, the last two of them close together.
	x, labels := tensor.Randn(rand.New(rand.NewPCG(1, 0)), 120, 1), make([]int, 120)
	for i := range labels {
		labels[i] = i % 3
		x.Data()[i] += []float32{-8, 1, 2}[i%3]
	}
	all, err := data.FromTensor(x, labels, []string{"far", "near", "nearer"})
	if err != nil {
		log.Fatal(err)
	}
	set, validation, err := data.Split(all, 0.25, 0)
	if err != nil {
		log.Fatal(err)
	}

	build := func(_ int, rng *rand.Rand) (layers.Module, error) { return layers.NewLinear(rng, 1, 3), nil }
	trained, err := ensemble.Fit(context.Background(), build, set, ensemble.Config{
		Members: 3,
		Train:   train.Config{Epochs: 10, Optimizer: optim.Adam{LR: 0.2}, Validation: validation},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range trained.Members {
		fmt.Printf("class weights %.2f\n", m.ClassWeights)
	}

	model, err := trained.Freeze()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Classes())
	// Output:
	// class weights [0.33 0.33 0.33]
	// class weights [0.25 0.36 0.39]
	// class weights [0.19 0.38 0.43]
	// [far near nearer]
}
