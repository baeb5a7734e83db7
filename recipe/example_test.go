package recipe_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quern/quern/data"
	"github.com/quern/quern/data/sample"
	"github.com/quern/quern/recipe"
)

func ExampleChoose() {
	sets, err := sample.Open(context.Background(), data.Options{})
	if err != nil {
		log.Fatal(err)
	}
	r, err := recipe.Choose(sets.Train, recipe.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Model, r.Epochs, r.Augment) // r.Fit(ctx, sets.Train, seed) then trains it
	// Output: convnet 5 [shift]
}
