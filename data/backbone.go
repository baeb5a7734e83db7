package data

import (
	"errors"

	"github.com/quern/quern/layers"
)

// A Backbone is a frozen network, which is to say an *infer.Model.
type Backbone interface {
	layers.Module
	Info() Info
	Digest() (string, error)
}

// BackboneOf returns the Backbone of [Embeddings] or of a subset of them, and otherwise nil.
func BackboneOf(ds Dataset) Backbone {
	switch ds := orEmpty(ds).(type) {
	case *subset:
		return BackboneOf(ds.whole)
	case *Embeddings:
		return ds.Backbone
	case Embeddings:
		return ds.Backbone
	}
	return nil
}

// CheckBackbones returns an error if a and b are known to come from backbones that differ.
func CheckBackbones(a, b Dataset) error {
	x, y := BackboneOf(a), BackboneOf(b)
	if x == nil || y == nil || x == y {
		return nil
	}
	first, err := x.Digest()
	if err != nil {
		return err
	}
	second, err := y.Digest()
	if err == nil && first != second {
		err = errors.New("the features come from different backbones")
	}
	return err
}
