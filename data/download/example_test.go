package download_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quern/quern/data"
	"github.com/quern/quern/data/download"
)

func ExampleFetch() {
	ctx := context.Background()
	folder, err := download.Fetch(ctx, "cifar-10", "")
	if err != nil {
		log.Fatal(err)
	}
	sets, err := data.Open(ctx, folder, data.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(sets.Train.Info().Classes)
}

func ExampleNames() {
	fmt.Println(download.Names())
	// Output: [cifar-10 cifar-100 fashion-mnist mnist]
}
