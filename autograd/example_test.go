package autograd_test

import (
	"fmt"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/tensor"
)

// Fit y = 2x + 1 by gradient descent.
func Example() {
	x := tensor.From([]float32{-1, 0, 1, 2}, 4)
	y := tensor.From([]float32{-1, 1, 3, 5}, 4)
	slope, offset := autograd.NewParam(tensor.New()), autograd.NewParam(tensor.New())

	tape := autograd.NewTape()
	for range 100 {
		tape.Reset()
		guess := tape.Input(x).Mul(tape.Param(slope)).Add(tape.Param(offset))
		tape.Backward(autograd.MSE(guess, tape.Input(y)))
		for _, p := range []*autograd.Param{slope, offset} {
			p.Value.CopyFrom(p.Value.Sub(p.Grad.Scale(0.1)))
			p.ZeroGrad()
		}
	}
	fmt.Printf("y = %.2fx + %.2f\n", slope.Value.At(), offset.Value.At())
	// Output: y = 2.00x + 1.00
}

// A gradient reversal layer passes values forward and negated gradients back.
func ExampleOp() {
	reverse := autograd.Op{
		Name:    "reverse",
		Forward: func(in []*tensor.Tensor) *tensor.Tensor { return in[0] },
		Backward: func(_ []*tensor.Tensor, _, grad *tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{grad.Scale(-1)}
		},
	}
	p := autograd.NewParam(tensor.From([]float32{1, 2, 3}, 3))
	tape := autograd.NewTape()
	tape.Backward(reverse.Apply(tape.Param(p)).Pow(2).Sum())
	fmt.Println(p.Grad)
	// Output: [-2 -4 -6]
}
