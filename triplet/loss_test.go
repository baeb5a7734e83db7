package triplet

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/internal/gradients/nearest"
	"github.com/quern/quern/tensor"
)

func near(a, b, tolerance float64) bool { return math.Abs(a-b) <= tolerance }

func TestWorkedExample(t *testing.T) {
	vectors, labels := tensor.From([]float32{1, 0, 0.8, 0.6, 0.6, 0.8, 0, 1, 0.8, -0.6}, 5, 2), []int{0, 0, 0, 1, 2}
	for noCentres, want := range map[bool]float64{true: 0.315493, false: 0} {
		l := Loss{NoCentres: noCentres}.withDefaults()
		got := l.over(autograd.NewTape().Input(vectors), labels, l.mine(nearest.Centre(vectors), vectors, labels, []int{0})).Item()
		if !near(float64(got), want, 1e-5) {
			t.Errorf("NoCentres %v: the loss is %v, want %v", noCentres, got, want)
		}
	}
	centre := averaging(labels).MatMul(vectors)
	if x, y := centre.At(0, 0), centre.At(0, 1); !near(float64(x), 0.8, 1e-5) || !near(float64(y), 0.466667, 1e-5) {
		t.Errorf("the centre is (%v, %v)", x, y)
	}
}

func lossAndGradient(l Loss, vectors *tensor.Tensor, labels []int) (float64, []float32) {
	tape, p := autograd.NewTape(), autograd.NewParam(vectors)
	loss := l.Loss(tape.Param(p), labels)
	tape.Backward(loss)
	return float64(loss.Item()), p.Grad.Data()
}

func rowsOf(t *tensor.Tensor) (rows [][]float64) {
	for row := range slices.Chunk(t.Data(), t.Dim(1)) {
		var wide []float64
		for _, v := range row {
			wide = append(wide, float64(v))
		}
		rows = append(rows, wide)
	}
	return rows
}

func distance(a, b []float64) (d float64) {
	for i := range a {
		d += (a[i] - b[i]) * (a[i] - b[i])
	}
	return math.Sqrt(d + 1e-12)
}

// ranking sorts the rows other than the query by their distance from it.
func ranking(rows [][]float64, query int) (order []int) {
	for i := range rows {
		if i != query {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return int(math.Copysign(1, distance(rows[query], rows[a])-distance(rows[query], rows[b])))
	})
	return order
}

// plainLoss follows the definition, in float64.
func plainLoss(l Loss, rows [][]float64, labels []int) float64 {
	var sum, count float64
	for a := range rows {
		positives := slices.DeleteFunc(ranking(rows, a), func(i int) bool { return labels[i] != labels[a] })
		negatives := slices.DeleteFunc(ranking(rows, a), func(i int) bool { return labels[i] == labels[a] })
		from := slices.Clone(rows[a])
		if !l.NoCentres {
			for k := range from {
				for _, p := range positives {
					from[k] += rows[p][k]
				}
				from[k] /= float64(1 + len(positives))
			}
		}
		for _, p := range positives[max(len(positives)-l.Positives, 0):] {
			for _, n := range negatives[:min(l.Negatives, len(negatives))] {
				sum += max(0, distance(from, rows[p])-distance(from, rows[n])+float64(l.Margin))
				count++
			}
		}
	}
	return sum / count
}

func TestLossAndGradientFollowTheDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	labels := []int{4, 0, 4, 4, 7, 0, 4, 2, 0, 4, 7} // classes of 5, 3, 2 and 1
	for _, l := range []Loss{{}, {Positives: 1, Negatives: 1, NoCentres: true}, {Positives: 3, Negatives: 50, Margin: 2}} {
		vectors := tensor.Randn(rng, len(labels), 3)
		loss, gradient := lossAndGradient(l, vectors, labels)
		l, rows := l.withDefaults(), rowsOf(vectors)
		want := plainLoss(l, rows, labels)
		if !near(loss, want, 1e-5) {
			t.Errorf("%+v: the loss is %v, want %v", l, loss, want)
		}
		for i, got := range gradient {
			const h = 1e-7
			rows[i/3][i%3] += h
			slope := (plainLoss(l, rows, labels) - want) / h
			rows[i/3][i%3] -= h
			if !near(float64(got), slope, 1e-4) {
				t.Errorf("%+v: gradient %d is %v, want %v", l, i, got, slope)
			}
		}
	}
}

func TestDegenerateBatches(t *testing.T) {
	random := tensor.Randn(rand.New(rand.NewPCG(3, 4)), 4, 5)
	for name, c := range map[string]struct {
		vectors *tensor.Tensor
		labels  []int
		want    float64
	}{
		"identical embeddings": {tensor.Full(0.25, 4, 5), []int{0, 0, 1, 1}, 0.5},
		"zero embeddings":      {tensor.New(4, 5), []int{0, 0, 0, 1}, 0.5},
		"one class":            {random, []int{3, 3, 3, 3}, 0},
		"one image a class":    {random, []int{0, 1, 2, 3}, 0},
		"one image":            {random.Slice(0, 0, 1), []int{0}, 0},
	} {
		for _, l := range []Loss{{}, {NoCentres: true}} {
			loss, gradient := lossAndGradient(l, c.vectors, c.labels)
			if !near(loss, c.want, 1e-6) || slices.ContainsFunc(gradient, func(g float32) bool { return !near(float64(g), 0, 0.02) }) {
				t.Errorf("%s, %+v: the loss is %v and the gradient %v, want %v and zeros", name, l, loss, gradient, c.want)
			}
		}
	}
}
