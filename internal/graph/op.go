// Package graph defines each of Quern's operations once: its attributes, shape
// rule, accepted layouts, cost, forward computation and gradient. The training tape,
// the inference planner and the ONNX converter all work from these definitions.
// CONTRIBUTING.md walks through adding one.
package graph

import (
	"fmt"
	"math"
	"slices"

	"github.com/quern/quern/internal/parallel"
	"github.com/quern/quern/internal/strided"
)

// Limits on every value. They keep all index arithmetic within an int.
const (
	MaxRank = 8
	MaxLen  = min(math.MaxInt32, math.MaxInt/8)
)

// An Op computes one value from others. It is a small immutable value, not a
// pointer, whose exported fields are its attributes.
type Op interface {
	Name() string

	// Shape returns the result's shape. It rejects all attributes and inputs
	// that Forward could not run safely, so it is what guards the kernels
	// against an inconsistent model file. Each input has passed CheckShape.
	Shape(in []Type) ([]int, error)

	// Layouts sets want[i], which starts as RowMajor, to the layout that input
	// i must arrive in, and returns the layout of the result.
	Layouts(in []Type, want []Layout) Layout

	// Forward overwrites out. It allocates nothing once r is warm.
	Forward(r *parallel.Runner, in []Operand, out Operand)
}

// A viewer is an Op whose result may be its first input's memory, unchanged.
type viewer interface {
	isView(in, out Type) bool
}

// An inPlacer is an Op whose result may overwrite an input of the same Type.
type inPlacer interface {
	inPlace()
}

// A Step says how to run an Op on inputs of given types.
type Step struct {
	// In has the layout that each input must arrive in. Where the input has
	// another, the caller first applies a Relayout.
	In  []Layout
	Out Type
	// View means that the result is the first input's memory, so there is no
	// need to call Forward.
	View bool
	// InPlace means that the result may overwrite any input of type Out.
	InPlace bool
}

// Bind checks op against the types of its inputs and decides the layouts.
func Bind(op Op, in []Type) (Step, error) {
	for _, t := range in {
		if err := CheckShape(t.Shape); err != nil {
			return Step{}, fmt.Errorf("%s: %w", op.Name(), err)
		}
	}
	shape, err := op.Shape(in)
	if err == nil {
		err = CheckShape(shape)
	}
	if err != nil {
		return Step{}, fmt.Errorf("%s: %w", op.Name(), err)
	}
	s := Step{In: make([]Layout, len(in))}
	s.Out = NewType(shape, op.Layouts(in, s.In))
	for i, t := range in {
		if !t.hasTwoLayouts() {
			s.In[i] = t.Layout
		}
	}
	if v, ok := op.(viewer); ok {
		s.View = v.isView(NewType(in[0].Shape, s.In[0]), s.Out)
	}
	_, s.InPlace = op.(inPlacer)
	return s, nil
}

// CheckShape reports a shape that no value may have.
func CheckShape(shape []int) error {
	if len(shape) > MaxRank {
		return fmt.Errorf("a shape has %d axes, and the most is %d", len(shape), MaxRank)
	}
	if slices.Contains(shape, 0) {
		return fmt.Errorf("shape %v is empty", shape)
	}
	return strided.Check(shape, MaxLen)
}

// arity reports a number of inputs outside [least, most].
func arity(in []Type, least, most int) error {
	switch {
	case len(in) < least:
		return fmt.Errorf("needs %d inputs, and has %d", least, len(in))
	case len(in) > most:
		return fmt.Errorf("takes at most %d inputs, and has %d", most, len(in))
	}
	return nil
}

// keepLayout is the Layouts of an operation that takes its inputs as they come.
// If they differ, ChannelsLast wins, since the next convolution will want it.
func keepLayout(in []Type, want []Layout) Layout {
	if !slices.ContainsFunc(in, func(t Type) bool { return t.Layout == ChannelsLast }) {
		return RowMajor
	}
	for i := range want {
		want[i] = ChannelsLast
	}
	return ChannelsLast
}

// anyLayout is embedded by operations that work alike in either layout.
type anyLayout struct{}

func (anyLayout) Layouts(in []Type, want []Layout) Layout { return keepLayout(in, want) }

// rowMajor is embedded by operations that work in RowMajor alone.
type rowMajor struct{}

func (rowMajor) Layouts([]Type, []Layout) Layout { return RowMajor }

// channelsLast is embedded by operations on images: their first input and their
// result are ChannelsLast, and any weights RowMajor.
type channelsLast struct{}

func (channelsLast) Layouts(_ []Type, want []Layout) Layout {
	want[0] = ChannelsLast
	return ChannelsLast
}
