package domain

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/tensor"
)

func TestRootKeepsTheMomentsAndFindsTheRank(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for _, c := range []struct{ width, rank int }{{1, 1}, {20, 7}, {65, 65}, {blockRows + 9, 140}} {
		x := tensor.Randn(rng, 300, c.rank)
		if c.rank < c.width {
			x = x.MatMul(tensor.Randn(rng, c.rank, c.width))
		}
		y := must.Get(root(t.Context(), x.Slice(0, 0, 100), x.Slice(0, 100, 300)))
		if y.Dim(0) != c.rank {
			t.Errorf("%+v: the root has %d rows", c, y.Dim(0))
		}
		wantClose(t, fmt.Sprintf("%+v: the moments", c), transposed(y).MatMul(y), transposed(x).MatMul(x), 1e-4)
	}
}

// expiring ends after it has been asked a number of times.
type expiring struct {
	context.Context
	left *int
}

func (e expiring) Err() error {
	if *e.left--; *e.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestRootStopsMidway(t *testing.T) {
	source, target := pair(60, 40, true)
	for _, after := range []int{0, 1, 2, 30} { // in either product, and early and late in the factorisation
		if _, err := root(expiring{t.Context(), &after}, source.Vectors, target.Vectors); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}
