package pretrain_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/pretrain"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
)

func ExampleFit() {
	// Noise, with a bright centre in every other image.
	rng := rand.New(rand.NewPCG(1, 0))
	x, labels := tensor.Uniform(rng, 0, 0.5, 16, 1, 8, 8), make([]int, 16)
	for i := 1; i < len(labels); i += 2 {
		labels[i] = 1
		x.Select(0, i).Slice(1, 2, 6).Slice(2, 2, 6).CopyFrom(tensor.Full(1, 1, 4, 4))
	}
	set, err := data.FromTensor(x, labels, []string{"empty", "square"})
	if err != nil {
		log.Fatal(err)
	}

	net := models.AttentionCNN(rng, 1, 8, 8, 2, models.AttentionOptions{
		First: layers.SpatialAttention{ReLU: true}, Second: layers.ChannelAttention{ReLU: true},
	})
	trained, err := pretrain.Fit(context.Background(), net, set, pretrain.Config{Train: train.Config{Epochs: 20}})
	if err != nil {
		log.Fatal(err)
	}
	model, err := trained.Freeze()
	if err != nil {
		log.Fatal(err)
	}
	metrics, err := train.Evaluate(context.Background(), model, set)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(trained.History), "epochs, training accuracy", metrics.Accuracy())
	// Output: 20 epochs, training accuracy 1
}

func ExampleWeigh() {
	x, err := pretrain.Weigh(tensor.Full(8, 1, 1, 4, 8), nil, 0.5)
	if err != nil {
		log.Fatal(err)
	}
	for row := range 4 {
		fmt.Println(x.Select(2, row).Data())
	}
	// Output:
	// [4 4 4 4 4 4 4 4]
	// [4 4 8 8 8 8 4 4]
	// [4 4 8 8 8 8 4 4]
	// [4 4 4 4 4 4 4 4]
}
