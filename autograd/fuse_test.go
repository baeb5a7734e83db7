package autograd

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/simd/simdtest"
	"github.com/quern/quern/tensor"
)

// A convolution may sum for the norm before it only if it is the last to give that a gradient.
func TestJointConvInAnyWiring(t *testing.T) {
	const channels, layers = 16, 5
	joined, summed := 0, 0
	for seed := range uint64(40) {
		gradients := func(fused bool) (all [][]float32) {
			rng, tape := rand.New(rand.NewPCG(seed, 0)), NewTape()
			var params []*Param
			param := func(shape ...int) Value {
				params = append(params, NewParam(tensor.Randn(rng, shape...)))
				return tape.Param(params[len(params)-1])
			}
			maps := []Value{param(3, channels, 12, 11)}
			some := func() Value { return maps[max(len(maps)-1-rng.IntN(3)*rng.IntN(2), 0)] }
			for range layers {
				x, w, window := some(), param(channels, channels, 3, 3), Window{Padding: [4]int{1, 1, 1, 1}}
				norm := Norm{Weight: param(channels), Bias: param(channels), Mean: tensor.Full(0, channels), Var: tensor.Full(1, channels), Eps: 1e-5, Training: true}
				var then Epilogue
				if rng.IntN(4) > 0 {
					then.Clamp = ReLU()
				}
				if rng.IntN(2) == 0 {
					then.Add = some()
				}
				if fused {
					maps = append(maps, ConvNorm(x, w, window, 1, norm, then))
				} else {
					maps = append(maps, BatchNorm(Conv2d(x, w, Value{}, window, 1, Epilogue{}), norm, then))
				}
			}
			tape.Backward(maps[layers].Add(some()).Sigmoid().Sum())
			for _, n := range tape.nodes {
				if op, ok := n.op.(graph.JointConv); ok {
					joined, summed = joined+1, summed+min(len(op.Before.Sums), 1)
				}
			}
			for _, p := range params {
				if p.Grad != nil {
					all = append(all, p.Grad.Data())
				}
			}
			return all
		}
		got, want := gradients(true), gradients(false)
		if err := simdtest.Compare(slices.Concat(got...), slices.Concat(want...), 1e-4); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
	if summed == 0 || summed == joined {
		t.Errorf("%d of %d joint convolutions summed for the norm before", summed, joined)
	}
}
