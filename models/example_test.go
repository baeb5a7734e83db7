package models_test

import (
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/tensor"
)

func Example() {
	rng := rand.New(rand.NewPCG(1, 2))
	net, err := models.New("resnet20a", rng, []int{1, 12, 12}, 5)
	if err != nil {
		log.Fatal(err)
	}
	images := autograd.NewTape().Input(tensor.Randn(rng, 2, 1, 12, 12))
	fmt.Println(net.Forward(images, false).Shape())
	fmt.Println(layers.State(net)["layer3.0.conv1.weight"].Shape())
	// Output:
	// [2 5]
	// [64 32 3 3]
}
