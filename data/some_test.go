package data

import (
	"path/filepath"
	"testing"

	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/vision"
)

func TestOpenSome(t *testing.T) {
	opts := Options{Preprocess: &vision.Preprocess{Channels: 3, Height: 4, Width: 4}}
	folder := len(pictures("a"))
	for name, c := range map[string]struct {
		files   files
		path    string
		n, want int
	}{
		"classes":       {pictures("a", "b"), "", 99, 2 * folder},
		"a few":         {pictures("a", "b", "c"), "", 2, 2},
		"plain":         {pictures("a"), "a", 99, folder},
		"loose as well": {pictures("a", "a/b"), "a", 99, 2 * folder},
		"parts":         {pictures("train/a", "test/a", "test/b").with(files{"test/a/bad.png": []byte("x")}), "", 99, folder},
		"zip":           {files{"x.zip": pictures("a", "b").zip(t)}, "x.zip", 99, 2 * folder},
		"idx":           {idxSet("train", 0, 1, 2).with(idxSet("t10k", 0)), "", 99, 3},
		"one file":      {files{"x.bin": cifarFile("", 0, 7)}, "x.bin", 99, 2},
	} {
		sets, err := OpenSome(t.Context(), filepath.Join(c.files.write(t), c.path), c.n, opts)
		must.Succeed(t, err)
		if sets.All.Len() != c.want || sets.All.Label(0) != Unlabelled {
			t.Errorf("%s: got %s, want %d with no labels", name, census(sets.All), c.want)
		}
	}
	_, err := OpenSome(t.Context(), t.TempDir(), 1, opts)
	must.Fail(t, err, "holds no images")
	_, err = OpenSome(t.Context(), idxSet("train").write(t), 1, opts)
	must.Fail(t, err, "")
	_, err = OpenSome(t.Context(), pictures("a").write(t), 0, opts)
	must.Fail(t, err, "cannot open 0")
}
