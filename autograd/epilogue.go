package autograd

import (
	"math"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/kernel"
)

// A Clamp is the activation HardTanh(Min, Max). The zero Clamp does nothing.
type Clamp struct{ Min, Max float32 }

// ReLU returns the Clamp to [0, ∞).
func ReLU() Clamp { return Clamp{0, float32(math.Inf(1))} }

// An Epilogue is work that follows a layer: first Add, then Clamp. It gives the
// same result as those operations, but is done while the layer stores its output,
// which saves their passes over memory. The zero Epilogue does nothing.
type Epilogue struct {
	Add   Value // a residual connection, or the zero Value
	Clamp Clamp
}

// apply runs the operation that fuse makes, with as much of e in it as can be, and
// then the rest. A trace gets plain instead, since the planner does its own fusing.
func (e Epilogue) apply(plain graph.Op, fuse func(graph.Epilogue) graph.Op, in ...Value) Value {
	if last := len(in) - 1; in[last].tape == nil {
		in = in[:last] // no bias
	}
	in[0].meta()
	tracing := in[0].tape.tracer != nil
	if !tracing && e.fits(plain, in) {
		fused := graph.Epilogue{Add: e.Add.tape != nil, Clamp: kernel.Clamp{On: e.Clamp != Clamp{}, Lo: e.Clamp.Min, Hi: e.Clamp.Max}}
		if fused.Add {
			in = append(in, e.Add)
		}
		return apply(fuse(fused), in...)
	}
	op := plain
	if !tracing {
		op = fuse(graph.Epilogue{})
	}
	y := apply(op, in...)
	if e.Add.tape != nil {
		y = y.Add(e.Add)
	}
	if e.Clamp != (Clamp{}) {
		y = y.HardTanh(e.Clamp.Min, e.Clamp.Max)
	}
	return y
}

// fits reports whether the kernels can do e after op: they do not broadcast.
func (e Epilogue) fits(op graph.Op, in []Value) bool {
	if valid := e.Clamp.Min <= e.Clamp.Max; !valid || e.Add.tape == nil {
		return valid
	}
	t := in[0].tape
	t.types = t.types[:0]
	for _, v := range in {
		t.types = append(t.types, v.meta().value.Type())
	}
	step, err := graph.Bind(op, t.types)
	return err == nil && slices.Equal(step.Out.Shape, e.Add.shape())
}
