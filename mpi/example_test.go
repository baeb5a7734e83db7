package mpi_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/mpi"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
)

// The same program runs alone, as here, or under mpiexec.
func Example() {
	ctx := context.Background()
	world, err := mpi.Open(ctx)
	if err != nil {
		log.Fatal(err)
	}
	set, err := data.FromTensor(tensor.From([]float32{-2, -1, 1, 2}, 4, 1), []int{0, 0, 1, 1}, nil)
	if err != nil {
		log.Fatal(err)
	}
	net := layers.NewLinear(rand.New(rand.NewPCG(1, 0)), 1, 2)
	model, err := train.Fit(ctx, net, set, train.Config{Epochs: 3, Group: world})
	if err != nil {
		log.Fatal(err)
	}
	if world.Rank() == 0 {
		fmt.Println("ranks:", world.Size(), "epochs:", len(model.History))
	}
	if err := world.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: ranks: 1 epochs: 3
}
