package sample_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quern/quern/data"
	"github.com/quern/quern/data/sample"
)

func Example() {
	sets, err := sample.Open(context.Background(), data.Options{})
	if err != nil {
		log.Fatal(err)
	}
	info := sets.Train.Info()
	fmt.Printf("%v %q\n", info.Shape, info.Classes[:3])
	for _, ds := range []data.Dataset{sets.Train, sets.Test} {
		counts := make([]int, len(info.Classes))
		for i := range ds.Len() {
			counts[ds.Label(i)]++
		}
		fmt.Println(counts)
	}
	// Output:
	// [1 28 28] ["T-shirt/top" "Trouser" "Pullover"]
	// [300 300 300 300 300 300 300 300 300 300]
	// [100 100 100 100 100 100 100 100 100 100]
}
