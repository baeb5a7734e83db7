package triplet_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
	"github.com/quern/quern/triplet"
)

func Example() {
	ctx := context.Background()
	// Any data set and any module will do: usually data.Open and models.Triplet.
	points := tensor.From([]float32{0, 5, 1, 6, 6, 0, 5, 1}, 4, 2)
	set, err := data.FromTensor(points, []int{0, 0, 1, 1}, []string{"north", "east"})
	if err != nil {
		log.Fatal(err)
	}
	embedder := layers.NewLinear(rand.New(rand.NewPCG(1, 2)), 2, 4)
	model, err := triplet.Fit(ctx, embedder, set, triplet.Config{Train: train.Config{Epochs: 20}})
	if err != nil {
		log.Fatal(err)
	}

	// One sample is enough for a new class.
	south, err := data.FromTensor(tensor.From([]float32{0, -5}, 1, 2), []int{0}, []string{"south"})
	if err != nil {
		log.Fatal(err)
	}
	if model, err = model.Enrol(ctx, south); err != nil {
		log.Fatal(err)
	}
	scores, err := train.Outputs(ctx, model, south)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Classes, model.Classes[scores.ArgMax(1)[0]])
	// Output: [north east south] south
}

func ExampleRetrieve() {
	e := data.Embeddings{Vectors: tensor.From([]float32{0, 1, 3, 7}, 4, 1), Labels: []int{0, 0, 1, 1}}
	r := triplet.Retrieve(e, 3)
	fmt.Println(r.PrecisionAt1, r.Recall[3], r.MAPAtR)
	// Output: 0.75 1 0.75
}
