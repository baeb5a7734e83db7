package search_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quern/quern/search"
)

func Example() {
	index, err := search.New(search.Config{Width: 2})
	if err != nil {
		log.Fatal(err)
	}
	err = index.Add([]string{"wheat", "rye", "oats", "rice"}, []float32{
		0, 0,
		3, 4,
		1, 0,
		9, 9,
	})
	if err != nil {
		log.Fatal(err)
	}
	index.Delete("oats")

	matches, err := index.Search(context.Background(), []float32{0, 0}, 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(matches)
	// Output: [{wheat 0} {rye 5}]
}
