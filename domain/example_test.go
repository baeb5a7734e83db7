package domain_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quern/quern/data"
	"github.com/quern/quern/domain"
	"github.com/quern/quern/tensor"
)

func ExampleFit() {
	// Weight and length, in kilograms and metres above a norm.
	source := data.Embeddings{
		Vectors: tensor.From([]float32{-2, -0.2, -1, -0.3, 2, 0.3, 1, 0.2}, 4, 2),
		Labels:  []int{0, 0, 1, 1},
		Classes: []string{"cat", "dog"},
	}
	// Other animals, in pounds and inches, with no labels.
	target := data.Embeddings{Vectors: tensor.From([]float32{21, 31, 9, 17, 24, 33, 10, 18}, 4, 2)}

	model, err := domain.Fit(context.Background(), source, target, domain.Config{})
	if err != nil {
		log.Fatal(err)
	}
	classes, err := model.Predict(context.Background(), tensor.From([]float32{8, 19}, 1, 2))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Classes[classes[0]])
	// Output: cat
}
