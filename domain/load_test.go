package domain

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/files/matfile/mattest"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

type variables = map[string]*tensor.Tensor

// writeMAT stores a nil variable as text.
func writeMAT(t *testing.T, vars variables) string {
	var b mattest.Builder
	var parts [][]byte
	for name, v := range vars {
		if v == nil {
			parts = append(parts, b.Array(name, mattest.Char, []int32{1, 2}, []uint16{'h', 'i'}))
			continue
		}
		var dims []int32
		var reversed []int
		for axis, size := range v.Shape() {
			dims, reversed = append(dims, int32(size)), slices.Insert(reversed, 0, axis)
		}
		parts = append(parts, b.Array(name, mattest.Double, dims, widened(v.Permute(reversed...).Clone())))
	}
	path := filepath.Join(t.TempDir(), "domain.mat")
	must.Get(0, os.WriteFile(path, b.File(parts...), 0o666))
	return path
}

func column(values ...float32) *tensor.Tensor { return tensor.From(values, len(values), 1) }

var matrix = tensor.From([]float32{1, 2, 3, 4, 5, 6}, 3, 2)

func wantFeatures(t *testing.T, f data.Embeddings, classes string) {
	t.Helper()
	wantClose(t, "the features", f.Vectors, matrix, 0)
	if strings.Join(f.Classes, " ") != classes || classes != "" && !slices.Equal(f.Labels, []int{1, 0, 1}) || classes == "" && f.Labels != nil {
		t.Errorf("got the labels %v of %q, want the classes %q", f.Labels, f.Classes, classes)
	}
}

func TestLoadMAT(t *testing.T) {
	labels := column(2, 1, 2)
	for _, c := range []struct {
		vars    variables
		names   Variables
		classes string
	}{
		{variables{"fts": matrix, "labels": labels}, Variables{}, "1 2"},
		{variables{"feas": matrix, "label": transposed(column(1, 0, 1))}, Variables{}, "0 1"},
		{variables{"fc7": matrix.Reshape(3, 1, 1, 2), "truth": column(10, 9, 10), "n": column(3), "about": nil}, Variables{}, "9 10"},
		{variables{"X_src": transposed(matrix), "Y_src": labels}, Variables{}, "1 2"},
		{variables{"FTS": matrix, "boxes": matrix.Scale(2), "labels": labels, "ids": column(1, 2, 3)}, Variables{}, "1 2"},
		{variables{"a": matrix, "fts": matrix.Scale(2), "b": labels, "labels": column(1, 1, 2)}, Variables{Features: "a", Labels: "b"}, "1 2"},
		{variables{"fts": matrix}, Variables{}, ""},
		{variables{"fts": matrix, "ids": column(1, 2, 3), "sizes": column(5, 6)}, Variables{Unlabelled: true}, ""},
	} {
		wantFeatures(t, must.Get(Load(writeMAT(t, c.vars), c.names)), c.classes)
	}
}

func TestLoadRefuses(t *testing.T) {
	labels, spoilt := column(2, 1, 2), matrix.Clone()
	spoilt.Set(float32(math.NaN()), 2, 1)
	for want, vars := range map[string]variables{
		`features could be any of 2 variables, so name one; it holds "fc6" (3×2), "fc7" (3×2), "labels" (3×1), "about" (char)`: {
			"fc6": matrix, "fc7": matrix, "labels": labels, "about": nil,
		},
		"labels could be any of 2":        {"fts": matrix, "coarse": labels, "fine": labels},
		"no variable is a matrix":         {"labels": labels},
		`"labels" are not among its num`:  {"fts": matrix, "labels": nil},
		"labels have shape [3 2]":         {"fts": matrix, "labels": matrix},
		"features have shape [2 2 2]":     {"fts": tensor.New(2, 2, 2)},
		"4 labels for 3×2":                {"fts": matrix, "labels": column(1, 1, 2, 2)},
		"row 2, column 1":                 {"fts": spoilt, "labels": labels},
		"label 1 (counting from 0) is -1": {"fts": matrix, "labels": column(1, -1, 1)},
		"is 0.5":                          {"fts": matrix, "labels": column(1, 0.5, 1)},
		"may number the samples":          {"fts": matrix, "ids": column(1, 2, 3)},
	} {
		_, err := Load(writeMAT(t, vars), Variables{})
		must.Fail(t, err, "domain.mat", want, "; it holds ")
	}
	_, err := Load("features.csv", Variables{})
	must.Fail(t, err, "not a .mat or .npy")
}

// A catalogue may have one photograph of each product.
func TestOneRowForEachClass(t *testing.T) {
	labels, npy := column(1, 2, 3), filepath.Join(t.TempDir(), "X.npy")
	must.Get(0, tensorio.SaveNPY(npy, matrix))
	must.Get(0, tensorio.SaveNPY(filepath.Join(filepath.Dir(npy), "y.npy"), labels))
	for path, names := range map[string]Variables{
		writeMAT(t, variables{"fts": matrix, "labels": labels}): {},
		writeMAT(t, variables{"fts": matrix, "ids": labels}):    {Labels: "ids"},
		npy: {},
	} {
		if f := must.Get(Load(path, names)); !slices.Equal(f.Labels, []int{0, 1, 2}) {
			t.Errorf("%s has the labels %v", path, f.Labels)
		}
	}
}

func TestNPYFolder(t *testing.T) {
	folder := t.TempDir()
	save := func(x *tensor.Tensor, names ...string) {
		for _, name := range names {
			must.Get(0, tensorio.SaveNPY(filepath.Join(folder, name), x))
		}
	}
	save(matrix, "amazon.npy", "real_world_features.npy", "X_dslr.npy", "unlabelled.npy", "._amazon.npy")
	save(tensor.From([]float32{1, 0, 1}, 3), "amazon.labels.npy", "real_world_labels.npy", "y_dslr.npy")
	files := must.Get(Files(folder))
	if names := slices.Sorted(maps.Keys(files)); !slices.Equal(names, []string{"amazon", "dslr", "real_world", "unlabelled"}) {
		t.Fatalf("the domains are %q", names)
	}
	for name, classes := range map[string]string{"amazon": "0 1", "dslr": "0 1", "real_world": "0 1", "unlabelled": ""} {
		wantFeatures(t, must.Get(Load(files[name], Variables{})), classes)
	}

	save(matrix, "amazon_y.npy", "dslr.npy")
	_, err := Load(files["amazon"], Variables{})
	must.Fail(t, err, "amazon.labels.npy", "amazon_y.npy")
	wantFeatures(t, must.Get(Load(files["amazon"], Variables{Unlabelled: true})), "")
	_, err = Files(folder)
	must.Fail(t, err, `both the domain "dslr"`)
	save(matrix, "AMAZN_labels.npy")
	_, err = Files(folder)
	must.Fail(t, err, "AMAZN_labels.npy", "named as labels")
}

func TestLabelsIn(t *testing.T) {
	for _, c := range []struct {
		own, model string
		want       []int
		note       string
	}{
		{"a b", "b a", []int{1, 0}, ""},
		{"b c", "a b c", []int{1, 2}, `no row has the classes ["a"]`},
		{"a z", "a b", []int{0, -1}, `lacks the classes ["z"]`},
		{"0 1 2", "1 2 3", []int{0, 1, 2}, "+1 was added"},
		{"1 3", "0 1 2", []int{0, 2}, "-1 was added"},
		{"1 2", "0 1 2", []int{1, 2}, `no row has the classes ["0"]`},
		{"0 2", "0 1", []int{0, -1}, `lacks the classes ["2"]`},
	} {
		f := data.Embeddings{Classes: strings.Fields(c.own), Labels: []int{0, 1, 2}[:len(c.want)]}
		got, note := LabelsIn(f, strings.Fields(c.model))
		if !slices.Equal(got, c.want) || !strings.Contains(note, c.note) || (note == "") != (c.note == "") {
			t.Errorf("%q in %q gave %v, and the note %q", c.own, c.model, got, note)
		}
	}
}
