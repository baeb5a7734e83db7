package data_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quern/quern/data"
	"github.com/quern/quern/tensor"
)

func ExampleLoader() {
	images := tensor.New(5, 3, 32, 32)
	ds, err := data.FromTensor(images, []int{0, 1, 1, 0, 1}, []string{"cat", "dog"})
	if err != nil {
		log.Fatal(err)
	}
	loader := data.Loader{Data: ds, BatchSize: 3, Augment: data.Augment{Pad: 4, Flip: true}}
	for batch, err := range loader.Epoch(context.Background(), 0, 0) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(batch.X.Shape(), batch.Labels)
	}
	// Output:
	// [3 3 32 32] [0 1 1]
	// [2 3 32 32] [0 1]
}

func ExampleOpen() {
	sets, err := data.Open(context.Background(), "photos.zip", data.Options{Size: 48})
	if err != nil {
		log.Fatal(err)
	}
	for _, note := range sets.Notes {
		log.Print(note)
	}
	fmt.Println(sets.Train.Len(), sets.Test.Len(), sets.Train.Info().Shape)
}
