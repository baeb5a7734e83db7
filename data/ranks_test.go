package data

import (
	"slices"
	"testing"

	"github.com/quern/quern/internal/testing/must"
)

func TestRanksDivideEachBatch(t *testing.T) {
	ds, _ := counting(t, 23, 1, 4, 4)
	for _, size := range []int{1, 3, 5, 7, 20} {
		whole := Loader{Data: ds, BatchSize: size, Shuffle: true, Augment: Augment{Pad: 1, Flip: true}}
		order, want := samples(t, whole, 1, 0)
		joined := make([][]int, whole.Len())
		for rank := range 3 {
			l, number := whole, 0
			l.Rank, l.Ranks = rank, 3
			for b, err := range l.Epoch(t.Context(), 1, 0) {
				must.Succeed(t, err)
				if n := len(b.Indices); n == 1 && min(size, 23-number*size) > 1 || n > max(3, (size+2)/3) || (n == 0) != (b.X == nil) {
					t.Errorf("batch %d of size %d: rank %d has %d samples", number, size, rank, n)
				}
				for k, i := range b.Indices {
					if !slices.Equal(b.X.Slice(0, k, k+1).Clone().Data(), want[i]) {
						t.Errorf("rank %d augments sample %d differently", rank, i)
					}
				}
				joined[number] = append(joined[number], b.Indices...)
				number++
			}
		}
		if !slices.EqualFunc(joined, slices.Collect(slices.Chunk(order, size)), slices.Equal) {
			t.Errorf("the parts make %v, want %v by %d", joined, order, size)
		}
	}
	for _, err := range (Loader{Data: ds, BatchSize: 4, Rank: 2, Ranks: 2}).Epoch(t.Context(), 0, 0) {
		if err == nil {
			t.Error("rank 2 of 2 was accepted")
		}
	}
}
