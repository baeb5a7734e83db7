package train

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/meta"
	"github.com/quern/quern/layers"
)

// A Model is a module with a description of the data that it is for. [Fit] and [Transfer]
// return one. For a module that was trained in another way, fill in Module and Info.
type Model struct {
	layers.Module
	// Info is the training set's. Set Classes to nil if the outputs are not their scores.
	data.Info
	History History `quern:"-"`
}

// Freeze returns a copy of m to save and serve, with its preprocessing and classes.
func (m *Model) Freeze() (*infer.Model, error) {
	return infer.Freeze(m.Module, m.Info)
}

var errNoModel = errors.New("train: the model is nil")

// checkData refuses samples that model, or a part that reads its input, knows it is not for.
func checkData(model layers.Module, given data.Info) (err error) {
	if meta.IsNil(model) {
		return errNoModel
	}
	images := data.Info{Preprocess: given.Preprocess} // a part's classes are not the whole's
	switch m := model.(type) {
	case layers.Named:
		return checkData(m.Module, images)
	case layers.Sequential:
		if len(m) > 0 {
			return checkData(m[0], images)
		}
	case layers.Concat:
		for _, branch := range m {
			err = cmp.Or(err, checkData(branch, images))
		}
		return err
	case *infer.Model:
		if m.Preprocess() == nil && given.Preprocess != nil {
			// Images opened with a nil Preprocess are normalised by their own statistics.
			return fmt.Errorf("train: %w: declare that with WithPreprocess, and open the images with the same", infer.ErrNoPreprocess)
		}
		err = data.Info{Classes: m.Classes(), Preprocess: m.Preprocess()}.Check(given)
	case interface{ Check(data.Info) error }:
		err = m.Check(given)
	}
	if err != nil {
		return fmt.Errorf("train: %w", err)
	}
	return nil
}
