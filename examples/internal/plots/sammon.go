package plots

import (
	"math/rand/v2"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
)

// sammon places vectors in the plane by Sammon's mapping, which keeps short distances
// best. Two principal axes would pile up classes that lie equally far from each other.
func sammon(vectors *tensor.Tensor) *tensor.Tensor {
	const steps, landmarks = 300, 200
	rng, n := rand.New(rand.NewPCG(0, 0)), vectors.Dim(0)
	points := autograd.NewParam(vectors.MatMul(tensor.Randn(rng, vectors.Dim(1), 2)).Scale(0.3))
	optimizer, tape := optim.New([]*autograd.Param{points}, optim.Adam{LR: 0.1}), autograd.NewTape()
	for step := range steps {
		tape.Reset()
		rows := rng.Perm(n)[:min(n, landmarks)]
		want, got := distances(tape.Input(vectors), rows), distances(tape.Param(points), rows)
		optimizer.ZeroGrad()
		tape.Backward(got.Sub(want).Pow(2).Div(want).Mean())
		optimizer.SetRateFactor(optim.Cosine(step, steps))
		optimizer.Step()
	}
	return points.Value
}

// distances returns those from every row of v to the given ones, kept away from zero.
func distances(v autograd.Value, rows []int) autograd.Value {
	squares := v.Pow(2).Sum(1)
	products := v.MatMul(v.Gather(0, rows).Permute(1, 0))
	return products.Scale(-2).Add(squares.Unsqueeze(1)).Add(squares.Gather(0, rows)).Shift(1e-3).Sqrt()
}
