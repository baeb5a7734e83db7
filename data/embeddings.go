package data

import "github.com/quern/quern/tensor"

// Embeddings are a vector of features for each sample, as train.Embed takes them from a
// network. They are a [Dataset] too, so a head can be trained or measured on them.
type Embeddings struct {
	Vectors *tensor.Tensor // (samples, length)
	Labels  []int          // an index into Classes for each row, or nil
	Classes []string
	Targets *tensor.Tensor // as for [WithTargets], or nil
	Meaning Meaning        // of the Targets, if they are a data set's labels
	// Backbone is the frozen network that made the vectors, or nil. The models that packages
	// domain and triplet fit on them begin with it.
	Backbone Backbone
	Seen     *Seen // what [SeenIn] gives for the samples, or nil
}

// Len returns the number of rows, or 0 unless Vectors is a matrix.
func (e Embeddings) Len() int {
	if e.Vectors == nil || e.Vectors.Rank() != 2 {
		return 0
	}
	return e.Vectors.Dim(0)
}

// Info returns the length of a vector, and the classes.
func (e Embeddings) Info() Info {
	if e.Len() == 0 {
		return Info{Classes: e.Classes, Meaning: e.Meaning}
	}
	return Info{Shape: []int{e.Vectors.Dim(1)}, Classes: e.Classes, Meaning: e.Meaning}
}

// Label returns row i's label, or [Unlabelled].
func (e Embeddings) Label(i int) int {
	if i >= len(e.Labels) {
		return Unlabelled
	}
	return e.Labels[i]
}

// Read copies row i to dst.
func (e Embeddings) Read(i int, dst []float32) error {
	if n := e.Vectors.Dim(1); e.Vectors.IsContiguous() { // a view of the row would be allocated
		copy(dst, e.Vectors.Data()[i*n:][:n])
	} else {
		copy(dst, e.Vectors.Select(0, i).Contiguous().Data())
	}
	return nil
}
