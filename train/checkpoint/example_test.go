package checkpoint_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train/checkpoint"
)

func Example() {
	folder, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	path, format := filepath.Join(folder, "run.ckpt"), checkpoint.Format{Name: "example", Version: 1}

	type record struct {
		Settings checkpoint.Settings
		Step     int
	}
	weights := map[string]*tensor.Tensor{"weight": tensor.Full(0.5, 2)} // usually layers.State(model)
	if err := format.Save(path, record{checkpoint.Settings{"the margin": "0.5"}, 40}, weights); err != nil {
		fmt.Println(err)
		return
	}

	var saved record
	if weights, err = format.Load(path, &saved, 2); err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(saved.Step, weights["weight"].Data())
	fmt.Println(checkpoint.Settings{"the margin": "0.2"}.Changes(saved.Settings))
	// Output:
	// 40 [0.5 0.5]
	// the margin was 0.5 and is now 0.2
}
