package graph

import (
	"cmp"
	"hash/fnv"
	"math"
	"slices"
	"unique"
)

// A Size is a whole number: a constant, or an expression over the open sizes that a call
// binds. Arithmetic simplifies as it goes, so sizes that are == are equal in every call.
// Others may be equal too. The zero Size is 0.
type Size struct {
	n    int64
	term unique.Handle[term] // added to n, unless the size is known
}

// A term is an open size, or an operator on two sizes. Equal terms share their memory.
type term struct {
	operator string // a key of operators, or "" for an open size
	name     string // of an open size
	a, b     Size

	lo, hi   float64 // bounds
	batched  bool    // it depends on Batch
	operands int     // of a chain of this one operator
	length   int     // operators, if it were written out; it saturates above maxLength
	order    uint64  // a hash, by which chains are sorted
}

const (
	// Longer chains are not simplified, so that arithmetic takes constant time.
	maxOperands = 8
	// A longer expression cannot be an attribute, since sharing may make it exponentially so.
	maxLength = 256
)

// Batch is the open size that counts a call's samples.
var Batch = Open("batch")

var one = Fixed(1)

// Fixed returns a constant size.
func Fixed[T int | int64](n T) Size { return Size{n: int64(n)} }

// Open returns the open size of that name, which is at least 1.
func Open(name string) Size {
	h := fnv.New64a()
	h.Write([]byte(name))
	return Size{term: unique.Make(term{name: name, lo: 1, hi: MaxLen, batched: name == "batch", order: h.Sum64()})}
}

// Known reports whether s is a constant.
func (s Size) Known() bool { return s.term == unique.Handle[term]{} }

// Int64 returns the value of a known size.
func (s Size) Int64() int64 { return s.n }

// Int is Int64, limited to what an int holds.
func (s Size) Int() int { return int(min(max(s.n, math.MinInt), math.MaxInt)) }

// Is reports whether s is the constant n.
func (s Size) Is(n int) bool { return s == Fixed(n) }

// Name returns the name of s if it is an open size itself, and otherwise "".
func (s Size) Name() string {
	if s.n != 0 {
		return ""
	}
	return s.parts().name
}

func (s Size) parts() (t term) {
	if !s.Known() {
		t = s.term.Value()
	}
	return t
}

func (s Size) bounds() (lo, hi float64) {
	if s.Known() {
		return float64(s.n), float64(s.n)
	}
	t := s.term.Value()
	return t.lo + float64(s.n), t.hi + float64(s.n)
}

func (s Size) least() float64 {
	lo, _ := s.bounds()
	return lo
}

// Below reports whether s is less than t in every call.
func (s Size) Below(t Size) bool {
	if s.term == t.term {
		return s.n < t.n
	}
	_, hi := s.bounds()
	return hi < t.least() || !s.Known() && !t.Known() && t.Sub(s).least() > 0
}

// Differs reports whether s and t are equal in no call.
func (s Size) Differs(t Size) bool { return s != t && (s.Below(t) || t.Below(s)) }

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
	slices.SortFunc(operands, func(a, b Size) int {
		return cmp.Or(cmp.Compare(a.parts().order, b.parts().order), cmp.Compare(a.n, b.n))
	})
	if len(operands) == 0 {
		return none
	}
	s := operands[0]
	for _, x := range operands[1:] {
		s = combine(operator, s, x)
	}
	return s
}

// multiples returns s, less its constant, as a sum of multiples of other sizes.
func (s Size) multiples() map[Size]int64 {
	if s.Known() {
		return nil
	}
	all := map[Size]int64{}
	for _, x := range (Size{term: s.term}).chain("+") {
		if t := x.parts(); t.operator == "*" && t.a.Known() {
			all[t.b] += t.a.n
		} else {
			all[x]++
		}
	}
	return all
}

// sum undoes multiples, with f applied to the constant and each factor.
func sum(n int64, multiples map[Size]int64, f func(int64) int64) Size {
	var addends []Size
	for x, k := range multiples {
		if k = f(k); k == 1 {
			addends = append(addends, x)
		} else if k != 0 {
			addends = append(addends, combine("*", Fixed(k), x))
		}
	}
	return Size{f(n), link("+", addends, Size{}).term}
}

// factors returns s as a constant times other sizes.
func (s Size) factors() (k int64, rest []Size) {
	if k = s.n; s.Known() {
		return k, nil
	}
	multiples := s.multiples()
	for _, m := range multiples {
		k = gcd(k, m)
	}
	if k == 0 {
		return 0, nil
	}
	x := sum(s.n, multiples, func(m int64) int64 { return m / k })
	if x.parts().a.Known() { // a negative multiple stays whole
		return k, []Size{x}
	}
	return k, x.chain("*")
}

// product undoes factors.
func product(k int64, rest []Size) Size {
	x := link("*", rest, one)
	return sum(x.n, x.multiples(), func(m int64) int64 { return m * k })
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}

// Add returns s + t.
func (s Size) Add(t Size) Size {
	switch {
	case t.Known():
		return Size{s.n + t.n, s.term}
	case s.Known():
		return Size{s.n + t.n, t.term}
	}
	all := s.multiples()
	for x, k := range t.multiples() {
		all[x] += k
	}
	return sum(s.n+t.n, all, func(k int64) int64 { return k })
}

// Plus returns s + n.
func (s Size) Plus(n int) Size { return s.Add(Fixed(n)) }

// Sub returns s - t.
func (s Size) Sub(t Size) Size { return s.Add(t.Mul(Fixed(-1))) }

// Mul returns s·t.
func (s Size) Mul(t Size) Size {
	if s.Known() && t.Known() {
		return Size{n: s.n * t.n}
	}
	j, a := s.factors()
	k, b := t.factors()
	return product(j*k, append(a, b...))
}

// Div returns s/t, rounded down, or 0 if t is.
func (s Size) Div(t Size) Size {
	switch {
	case t.Is(0) || s.Is(0):
		return Size{}
	case s.Known() && t.Known():
		if q := s.n / t.n; s.n%t.n == 0 || s.n < 0 == (t.n < 0) {
			return Size{n: q}
		}
		return Size{n: s.n/t.n - 1}
	}
	j, a := s.factors()
	k, b := t.factors()
	b = slices.DeleteFunc(b, func(x Size) bool {
		i := slices.Index(a, x)
		if i >= 0 {
			a = slices.Delete(a, i, i+1)
		}
		return i >= 0
	})
	common := cmp.Or(gcd(j, k), 1)
	switch s, t = product(j/common, a), product(k/common, b); {
	case s.Known() && t.Known():
		return s.Div(t)
	case !t.Known() || t.n < 1 || t.n > MaxLen:
		return combine("/", s, t)
	}
	// Whole multiples of the divisor come out, so that equal strides give equal sizes.
	whole := Fixed(s.n).Div(t)
	s.n -= whole.n * t.n
	if k, rest := (Size{term: s.term}).factors(); k%t.n == 0 {
		return product(k/t.n, rest).Add(whole)
	}
	return combine("/", s, t).Add(whole)
}

// Max returns the larger of s and t.
func (s Size) Max(t Size) Size { return extreme("max", s, t, s, t) }

// Min returns the smaller of s and t.
func (s Size) Min(t Size) Size { return extreme("min", s, t, t, s) }

// extreme is ifAbove if s is never less than t, and ifBelow if it is never more.
func extreme(operator string, s, t, ifAbove, ifBelow Size) Size {
	switch {
	case s == t || t.Below(s) || s.n < math.MaxInt64 && t.Below(s.Plus(1)):
		return ifAbove
	case s.Below(t) || t.n < math.MaxInt64 && s.Below(t.Plus(1)):
		return ifBelow
	}
	operands := s.chain(operator)
	for _, x := range t.chain(operator) {
		if !slices.Contains(operands, x) {
			operands = append(operands, x)
		}
	}
	return link(operator, operands, s)
}

// Less returns 1 where s < t, and 0 elsewhere.
func (s Size) Less(t Size) Size {
	switch {
	case s.Below(t):
		return one
	case s == t || t.Below(s):
		return Size{}
	}
	return t.Sub(s).Max(Size{}).Min(one)
}

// Equal returns 1 where s and t are equal, and 0 elsewhere.
func (s Size) Equal(t Size) Size { return one.Sub(s.Less(t)).Sub(t.Less(s)) }
