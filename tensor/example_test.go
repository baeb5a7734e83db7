package tensor_test

import (
	"fmt"

	"github.com/quern/quern/tensor"
)

func Example() {
	x := tensor.From([]float32{1, 2, 3, 4, 5, 9}, 2, 3)
	centred := x.Sub(x.Mean(0))
	fmt.Println(centred)
	fmt.Println(x.MatMul(x.Permute(1, 0)))
	fmt.Println(centred.ArgMax(1))
	// Output:
	// [[-1.5 -1.5   -3]
	//  [ 1.5  1.5    3]]
	// [[ 14  41]
	//  [ 41 122]]
	// [0 2]
}

func ExampleTensor_TopK() {
	scores := tensor.From([]float32{0.1, 0.6, 0.3, 0.5, 0.1, 0.4}, 2, 3)
	fmt.Println(scores.TopK(-1, 2))
	// Output:
	// [[0.6 0.3]
	//  [0.5 0.4]] [1 2 0 2]
}
