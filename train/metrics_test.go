package train

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/tensor"
)

func TestMetrics(t *testing.T) {
	var m Metrics
	for _, batch := range []struct {
		scores []float32
		labels []int
	}{
		{[]float32{3, 2, 1, 0 /**/, 0, 1, 2, 3}, []int{0, 0}},
		{[]float32{5, 5, 0, 0 /**/, 0, 0, 1e4, -1e4}, []int{1, 2}}, // a tie goes to class 0
	} {
		if err := m.Add(tensor.From(batch.scores, 2, 4), batch.labels); err != nil {
			t.Fatal(err)
		}
	}
	got := []float64{float64(m.Count()), m.Accuracy(), m.TopK(2), m.TopK(3), m.TopK(4), m.TopK(0)}
	if want := []float64{4, 0.5, 0.75, 0.75, 1, 0}; !slices.Equal(got, want) {
		t.Errorf("the count and the top 1, 2, 3, 4 and 0 are %v, want %v", got, want)
	}
	if e := m.ClassErrors(); !slices.Equal(e[:3], []float64{0.5, 1, 0}) || !math.IsNaN(e[3]) {
		t.Errorf("the class errors are %v", e)
	}
	if want := [][]int{{1, 0, 0, 1}, {1, 0, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 0}}; !reflect.DeepEqual(m.Confusion(), want) {
		t.Errorf("the confusion matrix is %v, want %v", m.Confusion(), want)
	}
	first := math.Log(1 + math.Exp(-1) + math.Exp(-2) + math.Exp(-3))
	if want := (first + (first + 3) + math.Log(2+2*math.Exp(-5))) / 4; math.Abs(m.Loss()-want) > 1e-6 {
		t.Errorf("the loss is %v, want %v", m.Loss(), want)
	}
}

func TestNaNIsNeverRight(t *testing.T) {
	var m Metrics
	nan := float32(math.NaN())
	if err := m.Add(tensor.From([]float32{nan, 0, 1, nan, nan, nan}, 3, 2), []int{0, 0, 1}); err != nil {
		t.Fatal(err)
	}
	if m.TopK(2) != 0 {
		t.Errorf("the top-2 accuracy is %v", m.TopK(2))
	}
}

func TestMetricsRefuse(t *testing.T) {
	var m Metrics
	must.Fail(t, m.Add(tensor.New(2, 3), []int{0}), "[2 3]")
	must.Fail(t, m.Add(tensor.New(1, 3), []int{3}), "label 3", "only 3 outputs")
	must.Fail(t, m.Add(tensor.New(1, 3), []int{-1}), "no labels")
	if m.Count() != 0 || m.Add(tensor.New(1, 3), []int{0}) != nil {
		t.Fatal("a refused batch left a trace")
	}
	must.Fail(t, m.Add(tensor.New(1, 4), []int{0}), "4 classes")
}

func TestBest(t *testing.T) {
	h := History{{1, 0, 0, &Score{1, 0.5}}, {2, 0, 0, &Score{3, 0.7}}, {3, 0, 0, &Score{2, 0.7}}, {4, 0, 0, &Score{2, 0.7}}, {5, 0, 0, &Score{0, 0.6}}}
	if got, none := h.Best().Number, (History{{Number: 1}}).Best(); got != 3 || none != (Epoch{}) {
		t.Errorf("the best is epoch %d, and without validation %v", got, none)
	}
}
