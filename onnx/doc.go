// Package onnx reads and writes ONNX files.
//
// An imported network is an ordinary [infer.Model]: it is made of the same operations, and
// runs through the same planner, as one trained with Quern. Import covers what convolutional
// classifiers and embedders use, in float32, at opsets 11 to 27. Everything else is refused
// when the file is loaded, by one error that names it all and matches [errors.ErrUnsupported].
//
// A batch, height, width or length that a file leaves open stays open.
//
// Any model can be exported. Its preprocessing and class names travel in the file's metadata.
package onnx
