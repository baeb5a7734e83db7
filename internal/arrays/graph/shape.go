package graph

import (
	"fmt"
	"slices"

	"github.com/quern/quern/internal/metal/strided"
)

// A Shape has the size of each axis. A rule on shapes refuses only what is wrong in every
// call, and so is run again once the sizes are bound.
type Shape []Size

// ShapeOf returns the shape with those known sizes.
func ShapeOf(sizes ...int) Shape { return make(Shape, 0, len(sizes)).with(sizes) }

func (s Shape) with(sizes []int) Shape {
	for _, n := range sizes {
		s = append(s, Fixed(n))
	}
	return s
}

// Known reports whether all the sizes are.
func (s Shape) Known() bool { return !slices.ContainsFunc(s, func(n Size) bool { return !n.Known() }) }

// Ints returns the sizes, with -1 for each that is not known.
func (s Shape) Ints() []int {
	ints := make([]int, len(s))
	for i, size := range s {
		if ints[i] = size.Int(); !size.Known() {
			ints[i] = -1
		}
	}
	return ints
}

// Len returns the number of elements.
func (s Shape) Len() Size {
	known, open := one, one
	for _, size := range s {
		if size.Known() {
			known = known.Mul(size)
		} else {
			open = open.Mul(size)
		}
	}
	return open.Mul(known)
}

func (s Shape) batched() bool {
	return slices.ContainsFunc(s, func(n Size) bool { return n.parts().batched })
}

// With returns s with another size along one axis.
func (s Shape) With(axis int, size Size) Shape {
	s = slices.Clone(s)
	s[axis] = size
	return s
}

// Differs reports whether s and t are equal in no call.
func (s Shape) Differs(t Shape) bool {
	return !slices.EqualFunc(s, t, func(a, b Size) bool { return !a.Differs(b) })
}

// unify returns the shape of two values that must have the same, with all that is known of either.
func unify(s, t Shape) Shape {
	for i, size := range t {
		if size.Known() && !s[i].Known() {
			s = s.With(i, size)
		}
	}
	return s
}

// Check reports a shape that no value may have.
func (s Shape) Check() error {
	if len(s) > MaxRank {
		return fmt.Errorf("a shape has %d axes, and the most is %d", len(s), MaxRank)
	}
	least := 1.0
	for _, size := range s {
		switch lo, hi := size.bounds(); {
		case hi < 0:
			return fmt.Errorf("shape %v has a negative size", s)
		case hi < 1:
			return fmt.Errorf("shape %v is empty", s)
		default:
			least *= max(lo, 1)
		}
	}
	if least > MaxLen {
		return fmt.Errorf("shape %v has more than %d elements", s, MaxLen)
	}
	return nil
}

// axis resolves an axis that counts from the end if it is negative.
func (s Shape) axis(axis int) (int, error) {
	if axis < -len(s) || axis >= len(s) {
		return 0, fmt.Errorf("shape %v has no axis %d", s, axis)
	}
	return strided.Wrap(axis, len(s)), nil
}

// Broadcast returns the shape that NumPy's rules stretch both s and t to.
func (s Shape) Broadcast(t Shape) (Shape, error) {
	long, short := s, t
	if len(s) < len(t) {
		long, short = t, s
	}
	for i, b := range short {
		axis := len(long) - len(short) + i
		switch a := long[axis]; {
		case a == b || b == one:
		case a == one || b.Known() && !a.Known():
			long = long.With(axis, b)
		case b.Known():
			return nil, fmt.Errorf("shapes %v and %v do not broadcast", s, t)
		case !a.Known():
			long = long.With(axis, a.Max(b))
		}
	}
	return long, nil
}

// Reshaped returns to, with its -1, if it has one, replaced by the size that gives it as
// many elements as s. Either may be empty.
func (s Shape) Reshaped(to Shape) (Shape, error) {
	out, free, least := to, slices.Index(to, Fixed(-1)), 1.0
	if free >= 0 {
		out = to.With(free, one)
	}
	for _, size := range out {
		lo, hi := size.bounds()
		if least *= max(lo, 1); hi < 0 || least > MaxLen || len(to) > MaxRank {
			return nil, fmt.Errorf("shape %v cannot become %v", s, to)
		}
	}
	have, want := s.Len(), out.Len()
	if free >= 0 && !want.Is(0) {
		out[free] = have.Div(want)
		want = want.Mul(out[free])
	}
	if want.Differs(have) {
		return nil, fmt.Errorf("shape %v cannot become %v", s, to)
	}
	return out, nil
}
