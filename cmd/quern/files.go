package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/onnx"
	"github.com/quern/quern/tensor/tensorio"
)

// A file's format goes by its extension; any other than these means .quern.
func isONNX(path string) bool    { return hasExt(path, ".onnx") }
func isWeights(path string) bool { return hasExt(path, ".safetensors") || isPickle(path) }
func isPickle(path string) bool  { return hasExt(path, ".pt") || hasExt(path, ".pth") }

func hasModelExt(path string) bool { return hasExt(path, ".quern") || isONNX(path) || isWeights(path) }

func hasExt(path, ext string) bool { return strings.EqualFold(filepath.Ext(path), ext) }

// loadModel reads a model. The shapes, of one sample of each input, are for an ONNX file
// that leaves them open.
func (l limits) loadModel(path string, shapes ...[]int) (*infer.Model, error) {
	switch {
	case isONNX(path):
		return onnx.Options{Shapes: shapes, Limits: l.model()}.Load(path)
	case isWeights(path):
		if _, _, err := tensorio.LoadSafetensors(path, l.arrays()); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("%s holds weights but no network: make a model of it with "+
			"quern convert %[1]s MODEL.quern --model NAME --size PX --mean R,G,B --std R,G,B", path)
	}
	return l.model().Load(path)
}

// loadSized is loadModel for images whose side is size, or unknown if that is 0. A size fixes
// the height and width that an ONNX file leaves open.
func (l limits) loadSized(path string, size int) (*infer.Model, error) {
	m, err := l.loadModel(path)
	switch open := errors.Is(err, onnx.ErrOpenShape); {
	case open && size == 0:
		return nil, fmt.Errorf("%w (use --size)", err)
	case !open && (err != nil || size == 0 || !isONNX(path) || !slices.Contains(m.Info().Shape, infer.Batch)):
		return m, err
	}
	if m, err = l.loadModel(path, []int{3, size, size}); err != nil {
		if grey, err := l.loadModel(path, []int{1, size, size}); err == nil {
			return grey, nil
		}
	}
	return m, err
}

func saveModel(path string, m *infer.Model) error {
	switch {
	case isONNX(path):
		return onnx.Save(path, m)
	case isWeights(path):
		return tensorio.SaveSafetensors(path, m.Weights(), nil)
	}
	return m.Save(path)
}
