package domain

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/work/meta"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

// Variables names the features and the labels in a .mat file. An empty name is worked out.
type Variables struct {
	Features, Labels string
	// Unlabelled reads the features alone, whatever else is in the file or beside it.
	Unlabelled bool
}

// The usual names of variables, and words in the names of .npy files.
var (
	featureNames = []string{"fts", "feas", "fea", "feats", "features", "feature", "x"}
	labelNames   = []string{"labels", "label", "gnd", "y"}
)

// Load reads one domain from a .mat or .npy file.
//
// In a .mat file the features are the only matrix and the labels the only vector; of
// several, one with a usual name (fts, feas, labels, ...) is taken. Any other file is an
// error that lists its variables. The labels of amazon.npy or amazon_features.npy are in
// amazon_labels.npy, or the like, beside it. Without labels, Labels is nil.
//
// Labels are whole numbers from 0 up, in a row or a column, and each one that occurs
// names a class. Axes of size 1 are dropped, and features whose columns alone match the
// labels in number are transposed.
func Load(path string, names Variables, opts ...tensorio.Option) (data.Embeddings, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".mat":
		arrays, others, err := tensorio.LoadMAT(path, opts...)
		if err != nil {
			return data.Embeddings{}, err
		}
		f, err := fromVariables(arrays, others, names)
		if err != nil {
			return data.Embeddings{}, fmt.Errorf("%q: %w; it holds %s", path, err, describe(arrays, others))
		}
		return f, nil
	case ".npy":
		x, labels, err := loadNPY(path, names.Unlabelled, opts)
		if err != nil {
			return data.Embeddings{}, err
		}
		f, err := newFeatures(x, labels)
		if err != nil {
			return data.Embeddings{}, fmt.Errorf("%q: %w", path, err)
		}
		return f, nil
	}
	return data.Embeddings{}, fmt.Errorf("%q is not a .mat or .npy file", path)
}

func fromVariables(arrays map[string]*tensor.Tensor, others map[string]string, names Variables) (data.Embeddings, error) {
	x, errX := choose(arrays, others, "features", names.Features, featureNames, 2)
	labels, errLabels := choose(arrays, others, "labels", names.Labels, labelNames, 1)
	if names.Unlabelled {
		labels, errLabels = "", nil
	}
	if x == "" && errX == nil {
		errX = errors.New("no variable is a matrix of features")
	}
	if err := cmp.Or(errX, errLabels); err != nil {
		return data.Embeddings{}, err
	}
	f, err := newFeatures(arrays[x], arrays[labels])
	guessed := names.Labels == "" && !slices.Contains(labelNames, strings.ToLower(labels))
	if guessed && len(f.Labels) > 2 && len(f.Classes) == len(f.Labels) {
		return f, fmt.Errorf("all the values of %q differ, so they may number the samples: name them as the labels, or the file as unlabelled", labels)
	}
	return f, err
}

// choose returns the name of the variable that has a role: the given one, or else the one
// with that many long axes. It is empty if there is no candidate.
func choose(arrays map[string]*tensor.Tensor, others map[string]string, role, name string, usual []string, axes int) (string, error) {
	if name != "" {
		if arrays[name] == nil {
			return "", fmt.Errorf("the %s %q are not among its numeric arrays", role, name)
		}
		return name, nil
	}
	// A usual name counts whatever it holds: labels of the wrong kind are an error, not absent.
	var fitting, known []string
	for _, name := range variableNames(arrays, others) {
		if a := arrays[name]; a != nil && len(longAxes(a)) == axes {
			fitting = append(fitting, name)
		}
		if slices.Contains(usual, strings.ToLower(name)) {
			known = append(known, name)
		}
	}
	if len(known) > 0 {
		fitting = known
	}
	switch {
	case len(fitting) == 0:
		return "", nil
	case len(fitting) > 1:
		return "", fmt.Errorf("the %s could be any of %d variables, so name one", role, len(fitting))
	}
	return choose(arrays, others, role, fitting[0], usual, axes)
}

func variableNames(arrays map[string]*tensor.Tensor, others map[string]string) []string {
	return append(slices.Sorted(maps.Keys(arrays)), slices.Sorted(maps.Keys(others))...)
}

func describe(arrays map[string]*tensor.Tensor, others map[string]string) string {
	var list []string
	for _, name := range variableNames(arrays, others) {
		kind := others[name]
		if a := arrays[name]; a != nil {
			kind = strings.ReplaceAll(strings.Trim(fmt.Sprint(a.Shape()), "[]"), " ", "×")
		}
		list = append(list, fmt.Sprintf("%q (%s)", name, kind))
	}
	return cmp.Or(meta.Some("%s", list, 30), "nothing")
}

// longAxes returns a's shape without the axes of size 1.
func longAxes(a *tensor.Tensor) []int {
	return slices.DeleteFunc(a.Shape(), func(size int) bool { return size == 1 })
}

func newFeatures(x, labels *tensor.Tensor) (f data.Embeddings, err error) {
	shape := longAxes(x)
	if len(shape) != 2 || x.Len() == 0 {
		return f, fmt.Errorf("the features have shape %v, want a matrix with a row for each sample", x.Shape())
	}
	f.Vectors = x.Reshape(shape...)
	if _, err := checkValues(f.Vectors); err != nil || labels == nil {
		return f, err
	}
	switch n := labels.Len(); {
	case len(longAxes(labels)) != 1:
		return f, fmt.Errorf("the labels have shape %v, want a row or a column of class numbers", labels.Shape())
	case n == shape[0]:
	case n == shape[1]:
		f.Vectors = transposed(f.Vectors).Clone()
	default:
		return f, fmt.Errorf("there are %d labels for %d×%d features", n, shape[0], shape[1])
	}

	values := labels.Contiguous().Data()
	for i, v := range values {
		if !(v >= 0 && v < 1<<24) || float64(v) != math.Trunc(float64(v)) {
			return f, fmt.Errorf("label %d (counting from 0) is %v, want a whole number from 0 to %d", i, v, 1<<24-1)
		}
	}
	classes := slices.Compact(slices.Sorted(slices.Values(values)))
	for _, v := range classes {
		f.Classes = append(f.Classes, strconv.Itoa(int(v)))
	}
	f.Labels = make([]int, len(values))
	for i, v := range values {
		f.Labels[i], _ = slices.BinarySearch(classes, v)
	}
	return f, nil
}
