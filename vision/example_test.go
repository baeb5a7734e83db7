package vision_test

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"log"

	"github.com/quern/quern/vision"
)

func Example() {
	var upload bytes.Buffer
	if err := png.Encode(&upload, image.NewGray(image.Rect(0, 0, 640, 480))); err != nil {
		log.Fatal(err)
	}

	// What torchvision's ImageNet classifiers expect.
	p := vision.Preprocess{
		Channels: 3, Height: 224, Width: 224, Fit: vision.Crop, Resize: 256,
		Mean: []float32{0.485, 0.456, 0.406},
		Std:  []float32{0.229, 0.224, 0.225},
	}
	img, err := vision.Decode(upload.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	x, err := p.Tensor(context.Background(), img) // for a model's Run
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v, with red %.2f and blue %.2f\n", x.Shape(), x.At(0, 0, 0, 0), x.At(0, 2, 0, 0))
	// Output: [1 3 224 224], with red -2.12 and blue -1.80
}
