package graph

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"testing"
)

var height, width = Open("height"), Open("width")

// A formula is a size, and its value in plain arithmetic at each of some bindings.
type formula struct {
	Size
	values [4]float64
}

var formulaBindings = [4][3]int{{1, 1, 1}, {2, 7, 8}, {5, 32, 3}, {64, 33, 100}}

func randomFormula(rng *rand.Rand, depth int) (f formula) {
	if depth == 0 || rng.IntN(6) == 0 {
		which, n := rng.IntN(6), rng.IntN(9)-2
		f.Size = []Size{Batch, height, width, Fixed(n)}[min(which, 3)]
		for i, b := range formulaBindings {
			f.values[i] = float64(append(b[:], n)[min(which, 3)])
		}
		return f
	}
	truth := map[bool]float64{true: 1}
	a, b := randomFormula(rng, depth-1), randomFormula(rng, rng.IntN(depth))
	op := []struct {
		size  func(a, b Size) Size
		value func(a, b float64) float64
	}{
		{Size.Add, func(a, b float64) float64 { return a + b }},
		{Size.Sub, func(a, b float64) float64 { return a - b }},
		{Size.Mul, func(a, b float64) float64 { return a * b }},
		{Size.Div, func(a, b float64) float64 { return math.Floor(a/b) + 0*(1/b) }}, // NaN if b is 0
		{Size.Min, math.Min},
		{Size.Max, math.Max},
		{Size.Less, func(a, b float64) float64 { return truth[a < b] + 0*(a+b) }},
		{Size.Equal, func(a, b float64) float64 { return truth[a == b] + 0*(a+b) }},
	}[rng.IntN(8)]
	f.Size = op.size(a.Size, b.Size)
	for i := range f.values {
		f.values[i] = op.value(a.values[i], b.values[i])
	}
	return f
}

func TestSimplifyingKeepsTheValue(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		f := randomFormula(rng, 4)
		text, err := json.Marshal(f.Size)
		var read Size
		if err != nil || f.parts().length <= maxLength && json.Unmarshal(text, &read) != nil {
			t.Fatalf("%s cannot be written and read: %v", text, err)
		}
		for i, sizes := range formulaBindings {
			b, want := Binding{Batch: Fixed(sizes[0]), height: Fixed(sizes[1]), width: Fixed(sizes[2])}, f.values[i]
			if lo, hi := f.bounds(); math.Abs(want) < 1<<40 && (b.Size(f.Size) != Fixed(int64(want)) || want < lo || want > hi) {
				t.Fatalf("%s, within [%g, %g], is %v at %v, want %g", text, lo, hi, b.Size(f.Size), sizes, want)
			}
			if f.parts().length <= maxLength && math.Abs(want) < 1<<40 && b.Size(read) != Fixed(int64(want)) {
				t.Fatalf("%s was read as %v at %v, want %g", text, b.Size(read), sizes, want)
			}
		}
	}
}

// Fusion and slicing rest on these.
func TestEqualSizesAreSeenToBe(t *testing.T) {
	two := Fixed(2)
	half := func(s Size, kernel, pad int) Size { return s.Plus(2*pad - kernel).Div(two).Plus(1) }
	inner := Shape{Batch, Fixed(6), height.Plus(-2), half(width, 3, 1)}
	for name, c := range map[string][2]Size{
		"strides":     {half(height, 3, 1), half(height, 1, 0)},
		"order":       {height.Mul(Batch).Add(width), width.Add(Batch.Mul(height))},
		"difference":  {height.Add(width).Sub(height), width},
		"free size":   {inner.Len().Div(Batch.Mul(two)), inner[2:].Len().Mul(Fixed(3))},
		"halved":      {height.Mul(two).Plus(1).Div(two), height},
		"bound":       {Batch.Max(one).Min(Fixed(MaxLen)), Batch},
		"not -1":      {Batch.Equal(Fixed(-1)), {}},
		"maximum":     {height.Max(width).Max(height), width.Max(height)},
		"whole slice": {Limit(Fixed(math.MaxInt), height).Sub(Limit(Size{}, height)), height},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: %v is not %v", name, c[0], c[1])
		}
	}
}

// Written out, this expression would have 2³⁰⁰ terms.
func TestSharedExpressionsStaySmall(t *testing.T) {
	s := height
	for range 300 {
		s = s.Max(width).Min(s.Plus(3).Div(Fixed(2)))
	}
	if got := (Binding{height: Fixed(50), width: Fixed(60)}).Size(s); !got.Is(3) || s.String() != "?" {
		t.Errorf("%v is %v", s, got)
	}
	if _, err := Apply(Expand{To: Shape{s}}, NewInput("x", Shape{one})); err == nil {
		t.Error("it was accepted as an attribute")
	}
}

func TestBadSizesAreRefused(t *testing.T) {
	for _, text := range []string{`1.5`, `null`, `""`, `"a b"`, `["+",1]`, `["-",1,2]`, `["+",1,{}]`, `[1,2,3]`, `99999999999999999999`} {
		if err := json.Unmarshal([]byte(text), new(Size)); err == nil {
			t.Errorf("%s was read", text)
		}
	}
}
