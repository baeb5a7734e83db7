package tensorio_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

func Example() {
	weights := map[string]*tensor.Tensor{"fc.weight": tensor.From([]float32{1, 2, 3, 4, 5, 6}, 2, 3)}
	var file bytes.Buffer
	if err := tensorio.WriteSafetensors(&file, weights, map[string]string{"epoch": "3"}); err != nil {
		log.Fatal(err)
	}

	weights, metadata, err := tensorio.ReadSafetensors(&file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(weights["fc.weight"].Shape(), metadata)
	// Output: [2 3] map[epoch:3]
}
