package graph

import (
	"slices"

	"github.com/quern/quern/internal/strided"
)

// A separator is an Op that can tell whether it keeps the samples of a batch apart.
type separator interface {
	separable(in []Type, variable []bool) bool
}

// Separable reports whether op is known to compute each sample from that sample alone.
// The caller has checked that the result, and the inputs that are variable, grow with
// the batch along their first axes and no other. That already rules out reducing,
// gathering along or moving the batch axis.
//
// An operation that does not say is not separable, which costs speed but is never wrong.
func Separable(op Op, in []Type, variable []bool) bool {
	s, ok := op.(separator)
	return ok && s.separable(in, variable)
}

// perSample is embedded by operations that treat the samples of their first input
// alike and apart, and whose other inputs are weights.
type perSample struct{}

func (perSample) separable(_ []Type, variable []bool) bool {
	return !slices.Contains(variable[1:], true)
}

// notFirst reports whether an axis of t is another than the batch's.
func notFirst(axis int, t Type) bool { return strided.Wrap(axis, len(t.Shape)) != 0 }
