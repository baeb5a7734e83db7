package tensor

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// indices yields every index of a shape in row-major order, reusing one slice.
func indices(shape []int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		index := make([]int, len(shape))
		for yield(index) {
			i := len(shape) - 1
			for ; i >= 0 && index[i] == shape[i]-1; i-- {
				index[i] = 0
			}
			if i < 0 {
				return
			}
			index[i]++
		}
	}
}

// stretchedAt is At for an index of a shape that t is broadcast to.
func stretchedAt(t *Tensor, index []int) float32 {
	at := 0
	for i, n := range t.a.Shape {
		at += index[len(index)-t.Rank()+i] % n * t.a.Strides[i]
	}
	return t.a.Data[at]
}

// randomView returns small whole numbers, whose sums are exact, laid out with
// the axes in any order and with gaps.
func randomView(rng *rand.Rand, shape []int) *Tensor {
	order, stored, back := rng.Perm(len(shape)), make([]int, len(shape)), make([]int, len(shape))
	if rng.IntN(2) == 0 {
		slices.Sort(order)
	}
	for i, a := range order {
		stored[i], back[a] = shape[a]+rng.IntN(5)/4, i
	}
	t := New(stored...)
	for i := range t.a.Data {
		t.a.Data[i] = float32(rng.IntN(41) - 20)
	}
	t = t.Permute(back...)
	for i, n := range shape {
		t = t.Slice(i, t.Dim(i)-n, t.Dim(i))
	}
	return t
}

// eachShape calls f on seeded shapes, some of which span several tiles and tasks.
func eachShape(f func(rng *rand.Rand, shape []int)) {
	rng := rand.New(rand.NewPCG(3, 4))
	rounds, most := 250, 80000
	if testing.Short() {
		rounds, most = 60, 5000
	}
	for range rounds {
		var shape []int
		size := 1
		for range rng.IntN(6) {
			n := []int{1, 1, 2, 3, 5, 8, 17, 70, 600, 2100}[rng.IntN(10)]
			if size*n <= most {
				shape, size = append(shape, n), size*n
			}
		}
		f(rng, shape)
	}
}

// squashed returns a shape that broadcasts to shape.
func squashed(rng *rand.Rand, shape []int) []int {
	shape = slices.Clone(shape[rng.IntN(len(shape)+1)/2:])
	for i := range shape {
		if rng.IntN(3) == 0 {
			shape[i] = 1
		}
	}
	return shape
}

func expect(t *testing.T, what string, got *Tensor, shape []int, want func(index []int) float32) {
	t.Helper()
	if !slices.Equal(got.Shape(), shape) {
		t.Fatalf("%s has shape %v, want %v", what, got.Shape(), shape)
	}
	for index := range indices(shape) {
		if g, w := got.At(index...), want(index); g != w {
			t.Fatalf("%s of shape %v has %v at %v, want %v", what, shape, g, index, w)
		}
	}
}

func TestBroadcasting(t *testing.T) {
	eachShape(func(rng *rand.Rand, shape []int) {
		a, b, dst := randomView(rng, shape), randomView(rng, squashed(rng, shape)), randomView(rng, shape)
		expect(t, "Clone", a.Clone(), shape, func(i []int) float32 { return a.At(i...) })
		expect(t, "Sub", b.Sub(a), shape, func(i []int) float32 { return stretchedAt(b, i) - a.At(i...) })
		dst.CopyFrom(b)
		expect(t, "CopyFrom", dst, shape, func(i []int) float32 { return stretchedAt(b, i) })
	})
}

func TestReductions(t *testing.T) {
	eachShape(func(rng *rand.Rand, shape []int) {
		if len(shape) == 0 {
			return
		}
		a, axes := randomView(rng, shape), rng.Perm(len(shape))[:1+rng.IntN(len(shape))]
		drop := func(dst, index []int) []int {
			for i, n := range index {
				if !slices.Contains(axes, i) {
					dst = append(dst, n)
				}
			}
			return dst
		}
		out := drop(nil, shape)
		sum, most := New(out...), Full(-99, out...)
		var to []int
		for index := range indices(shape) {
			to = drop(to[:0], index)
			sum.Set(sum.At(to...)+a.At(index...), to...)
			most.Set(max(most.At(to...), a.At(index...)), to...)
		}
		expect(t, "Sum", a.Sum(axes...), out, func(i []int) float32 { return sum.At(i...) })
		expect(t, "Max", a.Max(axes...), out, func(i []int) float32 { return most.At(i...) })
		want := sum.Scale(float32(sum.Len()) / float32(a.Len()))
		if off := a.Mean(axes...).Sub(want).Abs().Max().At(); !(off < 1e-5) {
			t.Fatalf("Mean of shape %v along %v is off by %v", shape, axes, off)
		}
	})
}

func TestLongSumsStayAccurate(t *testing.T) {
	x := Full(0.1, 200000, 3)
	for name, mean := range map[string]*Tensor{"all": x.Mean(), "columns": x.Mean(0), "view": x.Slice(1, 0, 2).Mean(0)} {
		if got := mean.Data()[0]; math.Abs(float64(got)-0.1) > 2e-6 {
			t.Errorf("%s: the mean is %v", name, got)
		}
	}
}

func TestMatMul(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range 100 {
		batch := []int{1 + rng.IntN(3), 1 + rng.IntN(3)}[rng.IntN(3):]
		m, k, n := 1+rng.IntN(9), 1+rng.IntN(9), 1+rng.IntN(9)
		left, right := batch, squashed(rng, batch)
		if rng.IntN(2) == 0 {
			left, right = right, left
		}
		a, b := randomView(rng, slices.Concat(left, []int{m, k})), randomView(rng, slices.Concat(right, []int{k, n}))
		expect(t, "MatMul", a.MatMul(b), slices.Concat(batch, []int{m, n}), func(index []int) (sum float32) {
			i, j := slices.Clone(index), slices.Clone(index)
			for p := range k {
				i[len(i)-1], j[len(j)-2] = p, p
				sum += stretchedAt(a, i) * stretchedAt(b, j)
			}
			return sum
		})
	}
}

func TestIndexing(t *testing.T) {
	eachShape(func(rng *rand.Rand, shape []int) {
		if len(shape) == 0 || slices.Max(shape) > 70 {
			return
		}
		a, b, axis := randomView(rng, shape), randomView(rng, shape), rng.IntN(len(shape))
		n := shape[axis]
		with := func(list []int, v int) []int { return slices.Replace(slices.Clone(list), axis, axis+1, v) }
		expect(t, "Concat", Concat(axis, a, b), with(shape, 2*n), func(i []int) float32 {
			return []*Tensor{a, b}[i[axis]/n].At(with(i, i[axis]%n)...)
		})
		picks := []int{rng.IntN(n), -1, 0}
		expect(t, "Gather", a.Gather(axis, picks), with(shape, 3), func(i []int) float32 {
			return a.At(with(i, (picks[i[axis]]+n)%n)...)
		})
		k := 1 + rng.IntN(min(n, 4))
		values, positions := a.TopK(axis, k)
		expect(t, "TopK", values, with(shape, k), func(i []int) float32 {
			at, ahead := positions[0], 0
			positions = positions[1:]
			j := with(i, at)
			v := a.At(j...)
			for j[axis] = range n {
				if u := a.At(j...); u > v || u == v && j[axis] < at {
					ahead++
				}
			}
			if ahead != i[axis] {
				t.Fatalf("TopK ranks at %v an element with %d ahead of it", i, ahead)
			}
			return v
		})
	})
}

func TestValues(t *testing.T) {
	nan := float32(math.NaN())
	x := From([]float32{1, 4, 9, 16}, 2, 2)
	overlapping := x.Clone()
	overlapping.CopyFrom(overlapping.Permute(1, 0))
	for _, c := range []struct{ got, want any }{
		{x.Add(x).Mul(x).Div(Full(2)).Reshape(-1), "[  1  16  81 256]"},
		{x.Maximum(Full(3)).Minimum(Full(10)).Reshape(4), "[ 3  4  9 10]"},
		{x.Sqrt().Log().Exp().Select(1, 1), "[2 4]"},
		{overlapping.Data(), "[1 9 4 16]"},
		{From([]float32{1, 2, nan, 3, nan}, 5).ArgMax(0), "[2]"},
		{From([]float32{1, nan, 3}, 3).Max(), "NaN"},
		{New(2, 1, 2), "[[[0 0]]\n\n [[0 0]]]"},
		{New(2000), "[0 0 0 ... 0 0 0] shape [2000]"},
		{New(0, 3).Add(New(3)), "[] shape [0 3]"},
		{New(0, 3).Sum(0), "[0 0 0]"},
		{New(1, 0).MatMul(New(0, 2)), "[[0 0]]"},
		{Concat(0, x.Slice(0, 2, 2), x.Slice(0, 1, 2)), "[[ 9 16]]"},
		{New(slices.Repeat([]int{1}, 100)...).Add(x).Sum(), "30"},
	} {
		if got := fmt.Sprint(c.got); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestViewsShareElements(t *testing.T) {
	x := New(2, 3)
	x.Reshape(3, 2).Permute(1, 0).Slice(1, 1, 3).Select(0, 1).Set(7, 0)
	x.Clone().Set(8, 0, 0)
	if want := []float32{0, 0, 0, 7, 0, 0}; !slices.Equal(x.Data(), want) {
		t.Errorf("got %v, want %v", x.Data(), want)
	}
}

func TestRandom(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	normal, even := Randn(rng, 10000), Uniform(rng, 2, 4, 10000)
	got := []float32{normal.Mean().At(), normal.Mul(normal).Mean().At(), even.Mean().At(), slices.Min(even.Data()), even.Max().At()}
	for i, want := range []float64{0, 1, 3, 2, 4} {
		if math.Abs(float64(got[i])-want) > 0.05 {
			t.Errorf("statistic %d is %v, want %v", i, got[i], want)
		}
	}
}

func TestMistakesPanic(t *testing.T) {
	x := New(2, 3)
	for want, mistake := range map[string]func(){
		"New: shape [-1] has a negative size":        func() { New(-1) },
		"has more than":                              func() { New(1<<30, 1<<30, 1<<30) },
		"From: 1 elements do not fill shape [2]":     func() { From([]float32{1}, 2) },
		"At: index [0 3] is outside shape [2 3]":     func() { x.At(0, 3) },
		"gives a copy":                               func() { x.Permute(1, 0).Data() },
		"Add: shapes [2 3] and [2]":                  func() { x.Add(New(2)) },
		"CopyFrom: shape [2 3] does not broadcast":   func() { New(3).CopyFrom(x) },
		"MatMul: shapes [2 3] and [2 3]":             func() { x.MatMul(x) },
		"Reshape: shape [2 3] cannot become [-1 -1]": func() { x.Reshape(-1, -1) },
		"Permute: [0 0] is not an order":             func() { x.Permute(0, 0) },
		"Slice: [1:4] is outside axis 1":             func() { x.Slice(1, 1, 4) },
		"Sum: axes [1 -1] name axis 1":               func() { x.Sum(1, -1) },
		"Max: shape [0] has no elements":             func() { New(0).Max() },
		"Concat: shapes [2 3] and [3]":               func() { Concat(0, x, New(3)) },
		"Gather: index 2 is outside axis 0":          func() { x.Gather(0, []int{2}) },
		"TopK: cannot take 4":                        func() { x.TopK(1, 4) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "tensor: ") || !strings.Contains(got, want) {
					t.Errorf("got panic %q, want %q", got, want)
				}
			}()
			mistake()
		}()
	}
}
