package domain

import (
	"context"
	"fmt"
	"math"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

// largest bounds a feature, so that a row's sum stays finite.
const largest = 1e30

// checkValues returns an error that places the first unusable value of a contiguous
// matrix, and otherwise reports whether any is negative.
func checkValues(x *tensor.Tensor) (signed bool, err error) {
	for i, v := range x.Data() {
		if !(v >= -largest && v <= largest) {
			return false, fmt.Errorf("row %d, column %d (counting from 0) is %v: features must be finite, and at most %g in size",
				i/x.Dim(1), i%x.Dim(1), v, largest)
		}
		signed = signed || v < 0
	}
	return signed, nil
}

// unitSum divides each row by its sum, and leaves a row of zeros alone.
func unitSum(x autograd.Value) autograd.Value {
	return x.Div(x.Abs().Sum(1).Clamp(1/largest, math.MaxFloat32).Unsqueeze(1))
}

// zScore gives each feature of one domain mean 0 and deviation 1.
type zScore struct {
	Mean  *tensor.Tensor
	Scale *tensor.Tensor // 0 for a constant feature

	// None of the n rows that gave these lies √n deviations out. A new row can lie thousands
	// out in a feature that hardly varied among them, which would then drown all the others.
	bound float32
}

func (z zScore) Forward(x autograd.Value, _ bool) autograd.Value {
	return x.Sub(x.Tape().Input(z.Mean)).Mul(x.Tape().Input(z.Scale)).Clamp(-z.bound, z.bound)
}

// standardizer returns the layers that standardise the domain x. Sums of signed
// features can be near zero, so those are not divided by them.
func standardizer(ctx context.Context, name string, x *tensor.Tensor, signed bool) (layers.Sequential, error) {
	var steps layers.Sequential
	if !signed {
		steps = append(steps, layers.Func(unitSum))
	}

	// The sums are of differences from the first row, in which a large mean cancels.
	n, d := float64(x.Dim(0)), x.Dim(1)
	var origin []float64
	sums, squares, buffer := make([]float64, d), make([]float64, d), tensor.New(min(x.Dim(0), blockRows), d)
	err := eachBlock(ctx, steps, x, func(first int, y autograd.Value) {
		block := buffer.Slice(0, 0, y.Dim(0))
		y.CopyTo(block)
		if first == 0 {
			origin = widened(block.Select(0, 0))
		}
		for i := range block.Dim(0) {
			for j, v := range row(block, i) {
				step := float64(v) - origin[j]
				sums[j] += step
				squares[j] += step * step
			}
		}
	})
	if err != nil {
		return nil, err
	}

	z, varies := zScore{tensor.New(d), tensor.New(d), float32(math.Sqrt(n))}, false
	for j, sum := range sums {
		mean, deviation := origin[j]+sum/n, math.Sqrt(squares[j]/n-sum/n*sum/n)
		z.Mean.Data()[j] = float32(mean)
		// A deviation in the last bits of the mean is left over from the division.
		if deviation > max(1e-12, 1e-6*math.Abs(mean)) {
			z.Scale.Data()[j], varies = float32(1/deviation), true
		}
	}
	if !varies {
		return nil, fmt.Errorf("domain: no feature varies among the %s's %d rows, or they differ only in scale: each domain is standardised by its own deviations", name, x.Dim(0))
	}
	return append(steps, z), nil
}
