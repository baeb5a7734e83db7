package data

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/quern/quern/tensor"
)

// FromTensor returns the data set whose samples lie along the first axis of x:
// N×D for features, N×C×H×W for images. It may share x's memory.
//
// Nil labels leave the samples unlabelled. Nil classes are named "0", "1" and so
// on, up to the highest label.
func FromTensor(x *tensor.Tensor, labels []int, classes []string) (Dataset, error) {
	if x == nil {
		return nil, errors.New("the tensor of samples is nil")
	}
	if x.Rank() < 2 || x.Len() == 0 {
		return nil, fmt.Errorf("a data set needs samples along the first of two or more axes, not shape %v", x.Shape())
	}
	if labels != nil && len(labels) != x.Dim(0) {
		return nil, fmt.Errorf("there are %d samples but %d labels", x.Dim(0), len(labels))
	}
	limit := len(classes)
	if classes == nil {
		limit = maxNumbered
	}
	for i, label := range labels {
		if label < 0 || label >= limit {
			return nil, fmt.Errorf("sample %d has label %d, outside 0 to %d", i, label, limit-1)
		}
	}
	if classes == nil && labels != nil {
		classes = numbered(slices.Max(labels) + 1)
	}

	info := Info{Shape: x.Shape()[1:], Classes: slices.Clone(classes)}
	if x.Rank() == 4 {
		x = x.Permute(0, 2, 3, 1)
	}
	return &tensorSet{Embeddings{Vectors: x.Reshape(x.Dim(0), -1), Labels: slices.Clone(labels)}, info}, nil
}

// A tensorSet is rows whose samples have a shape of their own.
type tensorSet struct {
	Embeddings
	info Info
}

func (t *tensorSet) Info() Info { return t.info }

// maxNumbered catches identifiers that were passed as labels.
const maxNumbered = 1 << 24

// numbered names n classes by their labels.
func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}
