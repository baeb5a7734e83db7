package data

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/quern/quern/vision"
)

// Info describes the samples of a data set, or those that a model is for. Treat its
// contents as read-only.
type Info struct {
	Shape      []int              // of one sample; three axes mean an image's channels, height and width
	Classes    []string           // names, by label
	Preprocess *vision.Preprocess // how images were prepared; nil for other data
}

// Check reports whether a model for info would misread the samples that given describes.
// Other preprocessing, or another order of the classes, would only lower its accuracy.
// What either leaves unset is not compared.
func (info Info) Check(given Info) error {
	switch {
	case info.Preprocess != nil && given.Preprocess != nil && !reflect.DeepEqual(info.Preprocess, given.Preprocess):
		return fmt.Errorf("the images were prepared as %+v, but the model needs %+v: open them with its Preprocess", *given.Preprocess, *info.Preprocess)
	case differ(info.Shape, given.Shape):
		return fmt.Errorf("the samples have the shape %v, but the model takes %v", given.Shape, info.Shape)
	case differ(info.Classes, given.Classes):
		return fmt.Errorf("the data has the classes %q, but the model %q: open it with the model's Classes", given.Classes, info.Classes)
	}
	return nil
}

func differ[T comparable](a, b []T) bool { return len(a) > 0 && len(b) > 0 && !slices.Equal(a, b) }

// size returns the number of values in one sample.
func (info Info) size() int {
	n := 1
	for _, d := range info.Shape {
		n *= d
	}
	return n
}
