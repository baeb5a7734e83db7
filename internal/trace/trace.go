// Package trace is how package infer records what a model does on a tape, and puts a
// frozen model back on one, without either being in autograd's API.
package trace

import (
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/tensor"
)

// A Trace is what one evaluation of a model did, in order, in terms of
// registered operations. It has no layouts, copies or fusion in it.
type Trace struct {
	Nodes           []Node
	Inputs, Outputs []int          // positions in Nodes
	Names           map[string]int // of the values that the model named
}

// A Node is the result of an operation, or else a leaf: an input, a
// parameter or a constant.
type Node struct {
	Op    graph.Op // nil for a leaf
	In    []int    // positions of earlier nodes
	Shape []int
	// Tensor is the very tensor that a leaf was made from, by which a model's
	// parameters and buffers can be recognised. Each has one node at most.
	Tensor *tensor.Tensor
	// Variable reports whether the value depends on an input.
	Variable bool
}

// Hooks are autograd's side. V is autograd.Value, which this package cannot import.
type Hooks[V any] struct {
	// Record calls forward on the inputs and returns the operations that it ran. It
	// fails if they would not stand for forward on other inputs.
	Record func(forward func(inputs []V) []V, inputs ...*tensor.Tensor) (*Trace, error)
	// Apply runs op on its inputs' tape.
	Apply func(op graph.Op, in ...V) V
}

// Autograd holds the Hooks[autograd.Value] once that package is initialised.
var Autograd any
