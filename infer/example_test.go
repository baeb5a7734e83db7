package infer_test

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"log"
	"math/rand/v2"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/vision"
)

// A classifier goes from the program that trained it to one that serves it.
func Example() {
	// These weights stand in for training: one score rises with brightness, and one falls.
	linear := layers.NewLinear(rand.New(rand.NewPCG(1, 1)), 1, 2)
	linear.Weight.Value.CopyFrom(tensor.From([]float32{-1, 1}, 2, 1))
	linear.Bias.Value.CopyFrom(tensor.New())
	net := layers.Sequential{layers.AdaptiveAvgPool2d{Height: 1, Width: 1}, layers.Flatten{}, linear}

	trained, err := infer.Freeze(net, infer.Info{
		Preprocess: &vision.Preprocess{Channels: 1, Height: 8, Width: 8, Mean: []float32{0.5}, Std: []float32{0.5}},
		Classes:    []string{"night", "day"},
	})
	if err != nil {
		log.Fatal(err)
	}
	var file bytes.Buffer
	if err := trained.Write(&file); err != nil {
		log.Fatal(err)
	}

	model, err := infer.LoadBytes(file.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	predictions, err := model.Predict(context.Background(), image.NewGray(image.Rect(0, 0, 640, 480)))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s %.2f\n", predictions[0].Label, predictions[0].Probabilities)
	// Output: night [0.88 0.12]
}

// A network without its head gives features.
func ExampleModel_Features() {
	net := models.CNN(rand.New(rand.NewPCG(1, 1)), 1, 8, 8, 10)
	model, err := infer.Freeze(net, infer.Info{Shape: []int{1, 8, 8}})
	if err != nil {
		log.Fatal(err)
	}
	backbone, err := model.Features("")
	if err != nil {
		log.Fatal(err)
	}
	outputs, err := backbone.Run(context.Background(), tensor.New(5, 1, 8, 8))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(outputs[0].Shape())
	// Output: [5 128]
}
