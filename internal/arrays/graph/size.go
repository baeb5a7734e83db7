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

// Add returns s + t.
func (s Size) Add(t Size) Size {
	switch {
	case t.Known():
		return Size{s.n + t.n, s.term}
	case s.Known():
		return Size{s.n + t.n, t.term}
	}
	return sum(s.n+t.n, t.multiples(s.multiples(nil)), 1, 1)
}

// Plus returns s + n.
func (s Size) Plus(n int) Size { return s.Add(Fixed(n)) }

// Sub returns s - t.
func (s Size) Sub(t Size) Size { return s.Add(t.Mul(Fixed(-1))) }

// Mul returns s·t.
func (s Size) Mul(t Size) Size {
	switch {
	case s.Known() && t.Known():
		return Size{n: s.n * t.n}
	case s.Known():
		return t.times(s.n)
	case t.Known():
		return s.times(t.n)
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
	case t == one:
		return s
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
