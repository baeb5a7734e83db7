package graph

import "github.com/quern/quern/tensor"

// A Trace is what one evaluation of a model did, in order, in terms of
// registered operations. It has no layouts, copies or fusion in it.
type Trace struct {
	Nodes           []TraceNode
	Inputs, Outputs []int          // positions in Nodes
	Names           map[string]int // of the values that the model named
}

// A TraceNode is the result of an operation, or else a leaf: an input, a
// parameter or a constant.
type TraceNode struct {
	Op    Op    // nil for a leaf
	In    []int // positions of earlier nodes
	Shape []int
	// Tensor is the very tensor that a leaf was made from, by which a model's
	// parameters and buffers can be recognised. Each has one node at most.
	Tensor *tensor.Tensor
	// Variable reports whether the value depends on an input.
	Variable bool
}
