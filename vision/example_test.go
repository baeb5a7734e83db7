package vision_test

import (
	"bytes"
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
	input := make([]float32, p.Len())
	if err := p.Apply(input, img); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d values, starting with %.2f\n", len(input), input[:3])
	// Output: 150528 values, starting with [-2.12 -2.04 -1.80]
}
