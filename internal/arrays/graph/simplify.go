package graph

import (
	"cmp"
	"math"
	"slices"
	"unique"
)

// Sums and products are kept in one form, so that equal sizes are most often the same term.

// operators are those of a term, on real numbers.
var operators = map[string]func(a, b float64) float64{
	"+":   func(a, b float64) float64 { return a + b },
	"*":   func(a, b float64) float64 { return a * b },
	"/":   func(a, b float64) float64 { return math.Floor(a / b) },
	"min": math.Min,
	"max": math.Max,
}

// combine makes a term, with no simplifying.
func combine(operator string, a, b Size) Size {
	x, y := a.parts(), b.parts()
	t := term{operator: operator, a: a, b: b, batched: x.batched || y.batched, length: min(x.length+y.length, maxLength) + 1}
	for _, p := range []term{x, y} {
		if t.operands++; p.operator == operator {
			t.operands = min(t.operands+p.operands-1, maxOperands+1)
		}
	}
	const prime = 1099511628211
	t.order = (((x.order+uint64(a.n))*prime^y.order+uint64(b.n))*prime ^ uint64(operator[len(operator)-1])) * prime

	// Every operator is at its extremes where its operands are.
	const far = 1 << 63
	f := operators[operator]
	alo, ahi := a.bounds()
	blo, bhi := b.bounds()
	if t.lo, t.hi = -far, far; operator != "/" || blo > 0 {
		corners := []float64{f(alo, blo), f(alo, bhi), f(ahi, blo), f(ahi, bhi)}
		t.lo, t.hi = max(slices.Min(corners), -far), min(slices.Max(corners), far)
	}
	return Size{term: unique.Make(t)}
}

// chain returns the operands of a chain of one operator.
func (s Size) chain(operator string) []Size {
	if t := s.parts(); s.n == 0 && t.operator == operator && t.operands <= maxOperands {
		return append(t.a.chain(operator), t.b.chain(operator)...)
	}
	return []Size{s}
}

// link undoes chain, in an order that does not depend on the operands'.
func link(operator string, operands []Size, none Size) Size {
	if len(operands) == 0 {
		return none
	}
	slices.SortFunc(operands, func(a, b Size) int {
		return cmp.Or(cmp.Compare(a.parts().order, b.parts().order), cmp.Compare(a.n, b.n))
	})
	s := operands[0]
	for _, x := range operands[1:] {
		s = combine(operator, s, x)
	}
	return s
}

// A multiple is k·x.
type multiple struct {
	k int64
	x Size
}

// multiples adds s, less its constant, to a sum of multiples of different sizes.
func (s Size) multiples(all []multiple) []multiple {
	m := multiple{1, Size{term: s.term}}
	switch t := s.parts(); {
	case s.Known():
		return all
	case t.operator == "+" && t.operands <= maxOperands:
		return t.b.multiples(t.a.multiples(all))
	case t.operator == "*" && t.a.Known():
		m = multiple{t.a.n, t.b}
	}
	if i := slices.IndexFunc(all, func(other multiple) bool { return other.x == m.x }); i >= 0 {
		all[i].k += m.k
		return all
	}
	return append(all, m)
}

// sum undoes multiples, and multiplies all by times/over, which must be exact.
func sum(n int64, multiples []multiple, times, over int64) Size {
	addends := make([]Size, 0, 4)
	for _, m := range multiples {
		if k := m.k / over * times; k == 1 {
			addends = append(addends, m.x)
		} else if k != 0 {
			addends = append(addends, combine("*", Fixed(k), m.x))
		}
	}
	return Size{n / over * times, link("+", addends, Size{}).term}
}

func (s Size) times(k int64) Size { return sum(s.n, s.multiples(make([]multiple, 0, 4)), k, 1) }

// factors returns s as a constant times other sizes.
func (s Size) factors() (k int64, rest []Size) {
	if k = s.n; s.Known() {
		return k, nil
	}
	multiples := s.multiples(make([]multiple, 0, 4))
	for _, m := range multiples {
		k = gcd(k, m.k)
	}
	if k == 0 {
		return 0, nil
	}
	x := sum(s.n, multiples, 1, k)
	if x.parts().a.Known() { // a negative multiple stays whole
		return k, []Size{x}
	}
	return k, x.chain("*")
}

// product undoes factors.
func product(k int64, rest []Size) Size { return link("*", rest, one).times(k) }

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}
