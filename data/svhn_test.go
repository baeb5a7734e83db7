package data

import (
	"bytes"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/quern/quern/internal/files/matfile/mattest"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/tensor/tensorio"
	"github.com/quern/quern/vision"
)

// svhnFile has images whose red is their label, green their row and blue their column.
func svhnFile(b mattest.Builder, labels ...uint8) []byte {
	var pixels []uint8
	for _, label := range labels {
		for i := range tilePixels {
			pixels = append(pixels, [3]uint8{label, uint8(i % 32), uint8(i / 32 % 32)}[i/tilePlane])
		}
	}
	n := int32(len(labels))
	return b.File(b.Array("X", mattest.Uint8, []int32{32, 32, 3, n}, pixels), b.Array("y", mattest.Double, []int32{n, 1}, labels))
}

var rgb32 = vision.Preprocess{Channels: 3, Height: 32, Width: 32}

func TestSVHN(t *testing.T) {
	set := files{
		"train_32x32.mat": svhnFile(mattest.Builder{Compressed: true}, 1, 10, 9),
		"test_32x32.mat":  svhnFile(mattest.Builder{BigEndian: true}, 10),
		"digitStruct.mat": []byte("other"),
	}
	extra := svhnFile(mattest.Builder{}, 1, 1)
	for name, c := range map[string]struct {
		files      files
		want, note string
	}{
		"plain":        {set, "0:1 1:1 9:1||0:1", ""},
		"zipped":       {files{"svhn.zip": prefixed("x/", set).zip(t)}, "0:1 1:1 9:1||0:1", ""},
		"extra":        {set.with(files{"extra_32x32.mat": extra}), "0:1 1:1 9:1||0:1", `rename it to "train_extra_32x32.mat"`},
		"extra wanted": {set.with(files{"train_extra_32x32.mat": extra}), "0:1 1:3 9:1||0:1", ""},
	} {
		sets := open(t, c.files.write(t), Options{})
		if got := describe(sets); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		wantNote(t, sets, c.note)
	}

	for _, memory := range []int{0, 1} {
		sets, err := OpenTest(t.Context(), filepath.Join(set.write(t), "train_32x32.mat"), Options{Preprocess: &rgb32, Memory: memory})
		must.Succeed(t, err)
		for i, v := range read(t, sets.Test, 2) {
			if want := [3]int{9, i / 3 / 32, i / 3 % 32}[i%3]; math.Round(float64(v*255)) != float64(want) {
				t.Fatalf("value %d is %v/255, want %d", i, v*255, want)
			}
		}
	}
}

func TestBadSVHN(t *testing.T) {
	var b mattest.Builder
	x := b.Array("X", mattest.Uint8, []int32{32, 32, 3}, make([]uint8, tilePixels))
	y := func(labels ...float64) []byte {
		return b.Array("y", mattest.Double, []int32{1, int32(len(labels))}, labels)
	}
	for want, file := range map[string][]byte{
		"needs images in X":  b.File(y(1)),
		"1 images, but y":    b.File(x, y(1, 2)),
		"is 11":              b.File(x, y(11)),
		"is 1.5":             b.File(x, y(1.5)),
		"is NaN":             b.File(x, y(math.NaN())),
		"both 0 and 10":      svhnFile(b, 0, 10),
		"y is a cell":        b.File(x, b.Array("y", mattest.Cell, []int32{1, 1})),
		"shape [1 32 32 3]":  b.File(b.Array("X", mattest.Uint8, []int32{1, 32, 32, 3}, make([]uint8, tilePixels))),
		"uint8":              b.File(b.Array("X", mattest.Single, []int32{32, 32, 3}, make([]float32, tilePixels))),
		"cut off":            svhnFile(b, 1, 2)[:4000],
		"v7.3":               append(b.File()[:124], "\x00\x02IM"...),
		"the limit of 20000": svhnFile(b, 1, 2, 3, 4, 5, 6, 7),
	} {
		_, err := OpenFS(t.Context(), fstest.MapFS{"train_32x32.mat": {Data: file}}, Options{MaxBytes: 20000})
		must.Fail(t, err, want)
	}
}

func TestSVHNFromSciPy(t *testing.T) {
	python := os.Getenv("QUERN_TORCH_PYTHON")
	if python == "" || testing.Short() {
		t.Skip("needs QUERN_TORCH_PYTHON")
	}
	dir := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), python, "testdata/svhn.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	opts := Options{Preprocess: &rgb32}
	want, err := OpenTest(t.Context(), filepath.Join(dir, "png"), opts)
	must.Succeed(t, err)
	got := open(t, filepath.Join(dir, "mat"), opts)
	if want := fingerprint(t, want.Test); fingerprint(t, got.Train) != want || fingerprint(t, got.Test) != want {
		t.Error("the MAT files differ from the same images in class folders")
	}
}

// FuzzMAT covers both users of the MAT parser. Half of the inputs are compressed
// after they were changed, so that the checksum lets them through.
func FuzzMAT(f *testing.F) {
	for _, b := range []mattest.Builder{{}, {BigEndian: true}, {Compressed: true}} {
		y := b.Array("y", mattest.Double, []int32{1, 1}, []uint8{10})
		for _, variables := range [][]byte{
			y, b.Array("X", mattest.Single, []int32{2, 1, 2}, []float32{1, 2, 3, 4}), b.Array("s", mattest.Opaque, nil, []int8{1}),
			append(b.Array("z", mattest.Double|mattest.Complex, []int32{1, 1}, []int16{1}, []int64{2}), y...),
		} {
			f.Add(variables, b.BigEndian, false)
			f.Add(variables, b.BigEndian, true)
		}
	}
	f.Add([]byte("# name: x"), false, false)
	images := map[bool][]byte{}
	for _, big := range []bool{false, true} {
		images[big] = mattest.Builder{BigEndian: big}.Array("X", mattest.Uint8, []int32{32, 32, 3, 1}, make([]uint8, tilePixels))
	}
	f.Fuzz(func(t *testing.T, variables []byte, bigEndian, compress bool) {
		const limit = 1 << 16
		_, _, _ = tensorio.ReadMAT(bytes.NewReader(variables), tensorio.MaxBytes(limit))
		b := mattest.Builder{BigEndian: bigEndian}
		if compress {
			variables = b.Compress(variables)
		}
		file := b.File(images[bigEndian], variables)
		arrays, _, _ := tensorio.ReadMAT(bytes.NewReader(file), tensorio.MaxBytes(limit))
		total := 0
		for _, x := range arrays {
			total += 4 * len(x.Data())
		}
		if total > limit {
			t.Errorf("read %d bytes", total)
		}
		items, err := newOpener(t.Context(), Options{MaxBytes: limit}).readSVHN(nil, inMemory(file))
		for _, it := range items {
			if it.record(); err != nil || it.label < 0 || it.label > 9 {
				t.Errorf("label %d, error %v", it.label, err)
			}
		}
	})
}

func inMemory(contents []byte) *file {
	return &file{open: func() (io.ReadCloser, int64, error) {
		return io.NopCloser(bytes.NewReader(contents)), int64(len(contents)), nil
	}}
}
