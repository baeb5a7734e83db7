package onnx_test

import (
	"bytes"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/models"
	"github.com/quern/quern/onnx"
	"github.com/quern/quern/vision"
)

// A model goes out to ONNX and comes back with its preprocessing and class names.
func Example() {
	net, err := models.New("cnn", rand.New(rand.NewPCG(1, 2)), []int{1, 8, 8}, 2)
	if err != nil {
		log.Fatal(err)
	}
	model, err := infer.Freeze(net, infer.Info{
		Preprocess: &vision.Preprocess{Channels: 1, Height: 8, Width: 8},
		Classes:    []string{"cat", "dog"},
	})
	if err != nil {
		log.Fatal(err)
	}

	var file bytes.Buffer
	if err := onnx.Write(&file, model); err != nil {
		log.Fatal(err)
	}
	imported, err := onnx.LoadBytes(file.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(imported.Inputs()[0].Shape, imported.Classes())
	// Output: [-1 1 8 8] [cat dog]
}
