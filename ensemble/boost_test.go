package ensemble

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/tensor"
)

func near(t *testing.T, what string, got []float64, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-5 }) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func boost(t *testing.T, b *booster, errs ...float64) Member {
	t.Helper()
	m, err := b.next(mistakes{ClassErrors: errs})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func threeClasses(c Config) *booster { return newBooster(c.withDefaults(), 3, 4) }

func TestWorkedExample(t *testing.T) {
	for rule, want := range map[Rule][]float64{
		CodeRule:  {0.245024, 0.279737, 0.475239},
		PaperRule: {0.271211, 0.297568, 0.431221},
		"":        {0.271211, 0.297568, 0.431221},
	} {
		b := threeClasses(Config{Rule: rule})
		m := boost(t, b, 0.1, 0.2, 0.6)
		near(t, "ε, γ and α", []float64{m.Error, math.Exp(-m.Alpha), m.Alpha}, 0.3, 0.265823, 1.324925)
		near(t, "the member's weights", m.ClassWeights, 1./3, 1./3, 1./3)
		near(t, "the next weights", b.classes, want...)
		near(t, "the next ε", []float64{boost(t, b, 0, 0, 1).Error}, want[2])
	}
}

func TestFlawlessMember(t *testing.T) {
	b := threeClasses(Config{})
	near(t, "α", []float64{boost(t, b, 0, 0, 0).Alpha}, 13.815510)
	near(t, "weights", b.classes, 1./3, 1./3, 1./3)

	b = threeClasses(Config{Method: SampleBoost})
	near(t, "α of SampleBoost", []float64{boost(t, b, 0, 0, 0).Alpha}, 13.815510+math.Ln2)
	near(t, "sample weights", b.samples, 0.25, 0.25, 0.25, 0.25)
}

func TestWeakThreshold(t *testing.T) {
	b := newBooster(Config{Mu: 1}.withDefaults(), 2, 4)
	m, err := b.next(mistakes{ClassErrors: []float64{0.25, 0.75}})
	if !errors.Is(err, ErrWeak) || !strings.Contains(err.Error(), "smaller mu, below 1") || m.Alpha != 1 {
		t.Errorf("at μ·ε = 1/2: α = %v, error %v", m.Alpha, err)
	}
	if m := boost(t, b, 0.25, 0.749); !(m.Alpha > 0) {
		t.Errorf("just below: α = %v", m.Alpha)
	}
}

func TestWeightFloor(t *testing.T) {
	for _, mu := range []float64{0.7, 1e6} {
		b := threeClasses(Config{Mu: mu})
		b.classes = []float64{1e-8, 1e-8, 1 - 2e-8}
		boost(t, b, 1, 0, 0) // at the large μ, γ^(1-μe) is beyond float64
		least, sum := slices.Min(b.classes), b.classes[0]+b.classes[1]+b.classes[2]
		if !(math.Abs(least/1e-8-1) < 1e-6 && math.Abs(sum-1) < 1e-12) {
			t.Errorf("μ = %v: the weights are %v", mu, b.classes)
		}
	}
}

func TestSampleBoost(t *testing.T) {
	b := threeClasses(Config{Method: SampleBoost})
	m, err := b.next(mistakes{Missed: []int{1}})
	if err != nil {
		t.Fatal(err)
	}
	near(t, "error and α", []float64{m.Error, m.Alpha}, 0.25, math.Log(6))
	near(t, "weights", b.samples, 1./9, 6./9, 1./9, 1./9)
	if _, err := b.next(mistakes{Missed: []int{0, 1}}); !errors.Is(err, ErrWeak) {
		t.Errorf("worse than chance: %v", err)
	}
}

func TestBoundOnlyWhereProved(t *testing.T) {
	b := threeClasses(Config{})
	m := boost(t, b, 0.1, 0.8, 0.9)
	near(t, "the share and its bound", []float64{m.AlwaysHard, m.Bound}, 2./3, 2*math.Sqrt(0.42*0.58))
	near(t, "the share after two rounds", []float64{boost(t, b, 0.9, 0.1, 0.9).AlwaysHard}, 1./3)

	for _, c := range []Config{{Mu: 0.3}, {Mu: 0.5}, {Mu: 1.2}, {Rule: CodeRule}, {Method: Average}, {Method: SampleBoost}} {
		b := threeClasses(c)
		if first, second := boost(t, b, 0, 0.1, 0.9), boost(t, b, 0.1, 0.1, 0.1); first.Bound != 0 || second.Bound != 0 {
			t.Errorf("%q %q μ = %v has the bounds %v and %v", c.Method, c.Rule, c.Mu, first.Bound, second.Bound)
		}
	}
}

func TestBoundHolds(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	tested := 0
	for range 300 {
		b := newBooster(Config{Mu: 0.5 + rng.Float64()}.withDefaults(), 10, 1)
		for range 5 {
			errs := make([]float64, 10)
			for class := range errs {
				errs[class] = rng.Float64() * 0.2
			}
			errs[0] += 0.6
			m, err := b.next(mistakes{ClassErrors: errs})
			if err != nil {
				break
			}
			if m.AlwaysHard > m.Bound {
				t.Fatalf("μ = %v: the share %v is above its bound %v", b.mu, m.AlwaysHard, m.Bound)
			}
			if m.AlwaysHard > 0 {
				tested++
			}
		}
	}
	if tested < 100 {
		t.Errorf("only %d rounds had a class that was always hard", tested)
	}
}

func TestClassErrors(t *testing.T) {
	p := []float32{
		0.6, 0.3, 0.1,
		0.2, 0.7, 0.1,
		0.4, 0.4, 0.2, // a tie goes to the lowest class
	}
	for i := range p {
		p[i] = float32(math.Log(float64(p[i]))) + 5
	}
	logits, weights := tensor.From(p, 3, 3), []float64{0.1, 0.3, 0.6}

	// The last class has no samples, and gets the others' weighted mean.
	near(t, "hard", classErrors(logits, []int{0, 0, 1}, weights, true), 0.5, 1, 0.875)
	near(t, "soft", classErrors(logits, []int{0, 0, 1}, weights, false), (0.6+0.4)/2, (0.6+0.5)/2, 0.5375)
	near(t, "soft, all of one class", classErrors(logits, []int{0, 0, 0}, weights, false), 0.3, 0.3, 0.3)
}
