package triplet

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/quern/quern/data"
	"github.com/quern/quern/tensor"
)

func line(labels []int, positions ...float32) data.Embeddings {
	return data.Embeddings{Vectors: tensor.From(positions, len(positions), 1), Labels: labels}
}

func TestNearestIsExactUnderAnOffset(t *testing.T) {
	const n = 130 // more than a block of queries
	vectors := tensor.Randn(rand.New(rand.NewPCG(5, 6)), n, 7).Add(tensor.Full(3000))
	e, rows := data.Embeddings{Vectors: vectors, Labels: make([]int, n)}, rowsOf(vectors)
	for _, k := range []int{1, 4} {
		for query, got := range Nearest(e, vectors, k) {
			if want := append([]int{query}, ranking(rows, query)[:k-1]...); !slices.Equal(got, want) {
				t.Fatalf("query %d: got %v, want %v", query, got, want)
			}
		}
	}
}

func TestTiesAndVotes(t *testing.T) {
	e, query := line([]int{5, 3, 3, 5, 9}, 1, -1, 2, -3, 1), tensor.New(1, 1)
	if got := Nearest(e, query, math.MaxInt)[0]; !slices.Equal(got, []int{0, 1, 4, 2, 3}) {
		t.Errorf("the order is %v", got)
	}
	for k, want := range map[int]int{1: 5, 3: 5, 4: 3, 5: 5} {
		if got := Classify(e, query, k)[0]; got != want {
			t.Errorf("%d-NN gives %d, want %d", k, got, want)
		}
	}
	if c := Centres(e); !slices.Equal(c.Labels, []int{3, 5, 9}) || !slices.Equal(c.Vectors.Data(), []float32{0.5, -1, 1}) {
		t.Errorf("the centres are %v of %v", c.Vectors, c.Labels)
	}
}

func TestRetrieval(t *testing.T) {
	r := Retrieve(line([]int{0, 0, 1, 1, 0, 2}, 0, 1, 3, 8, 12, 100), 2, 3, 50)
	// The first matches have the ranks 1, 1, 3, 2 and 3, and the last row is no query.
	want := map[int]float64{1: 0.4, 2: 0.6, 3: 1, 50: 1}
	if r.Queries != 5 || r.PrecisionAt1 != 0.4 || !reflect.DeepEqual(r.Recall, want) || !near(r.MAPAtR, (0.5+0.5)/5, 1e-12) {
		t.Errorf("got %+v", r)
	}
	if r := Retrieve(line([]int{0, 1}, 0, 1)); r.Queries != 0 || !math.IsNaN(r.PrecisionAt1) {
		t.Errorf("without queries, got %+v", r)
	}
}

func TestNearestNeedsNoLabelsOrRows(t *testing.T) {
	query := tensor.New(1, 1)
	if got := Nearest(line(nil, 3, 1, 2), query, 2)[0]; !slices.Equal(got, []int{1, 2}) {
		t.Errorf("without labels: %v", got)
	}
	if got := Nearest(data.Embeddings{}, query, 2); len(got) != 1 || len(got[0]) != 0 {
		t.Errorf("without rows: %v", got)
	}
}
