package optim_test

import (
	"fmt"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
)

// This finds the w that minimises (w - 3)².
func Example() {
	w := autograd.NewParam(tensor.New())
	opt := optim.New([]*autograd.Param{w}, optim.SGD{LR: 0.1, Momentum: 0.5})
	schedule := optim.Warmup(0.1, optim.Cosine)

	const steps = 50
	tape := autograd.NewTape()
	for step := range steps {
		tape.Reset()
		opt.ZeroGrad()
		tape.Backward(tape.Param(w).Shift(-3).Pow(2))
		opt.SetRateFactor(schedule(step, steps))
		opt.Step()
	}
	fmt.Printf("%.3f\n", w.Value.At())
	// Output: 3.000
}
