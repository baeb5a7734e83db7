// Package autograd computes gradients by reverse-mode differentiation.
//
// Operations on Values run at once and are recorded on a Tape. Backward walks
// the record in reverse and adds to the Grad of each Param that took part. One
// step of training is:
//
//	tape.Reset()
//	loss := autograd.CrossEntropy(model.Forward(tape.Input(x), true), labels)
//	tape.Backward(loss)
//
// followed by the optimiser's Step and ZeroGrad.
//
// The tape owns the memory of every Value and reuses it, so after the first steps
// a loop allocates no more. A Value is therefore only a handle: reading one
// copies it out, and using one after Reset panics. Backward recycles the feature
// maps that it has passed; values of up to two axes, such as losses, logits and
// embeddings, stay readable until Reset.
//
// Semantics are PyTorch's: images are (batch, channels, height, width), a negative
// axis counts from the end, and arithmetic broadcasts. A mistake in shapes panics
// with a message that names the operation and the shapes. A Value has at least
// one element and at most eight axes. Results are the same, bit for bit, at any
// GOMAXPROCS.
package autograd
