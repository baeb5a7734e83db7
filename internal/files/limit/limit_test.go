package limit

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
)

func TestBudget(t *testing.T) {
	b := Budget{Limit: Of(Tensors, 10)}
	if err := errors.Join(b.Spend(4), b.Spend(6)); err != nil {
		t.Fatal(err)
	}
	err := b.Spend(1)
	if !errors.Is(err, ErrTooLarge) || !errors.Is(err, Tensors) || errors.Is(err, Weights) ||
		err.Error() != "too large: the contents take at least 11 bytes, over the limit of 10 (tensorio.MaxBytes)" {
		t.Errorf("got %v", err)
	}
	if b.Spend(math.MaxUint64) == nil {
		t.Error("the sum overflowed")
	}
}

func TestGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, inside := NewGate(80), make(chan func(), 10)
		enter := func(ctx context.Context, n int64, want int) {
			t.Helper()
			go func() {
				if leave, err := g.Enter(ctx, n); err == nil {
					inside <- leave
				}
			}()
			if synctest.Wait(); len(inside) != want {
				t.Fatalf("after %d bytes came, %d are inside, want %d", n, len(inside), want)
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		enter(t.Context(), 1000, 1) // alone among the large
		enter(ctx, 40, 1)
		enter(t.Context(), 30, 1)
		enter(t.Context(), 10, 2) // the small pass the large that wait
		enter(t.Context(), 10, 3)
		enter(ctx, 1, 3)
		cancel()
		synctest.Wait()
		(<-inside)()
		enter(t.Context(), 30, 4)
	})
}
