package tensorio

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/internal/files/element"
	"github.com/quern/quern/internal/files/matfile/mattest"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/tensor"
)

// mixedMAT has variables of every kind, and what reading it must give.
func mixedMAT(b mattest.Builder) (file []byte, arrays map[string]*tensor.Tensor, skipped map[string]string) {
	one := []int32{1, 1}
	variables := [][]byte{
		b.Array("text", mattest.Char, []int32{1, 2}, []uint16{'h', 'i'}),
		b.Array("cube", mattest.Double, []int32{2, 3, 2}, []uint8{0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}),
		b.Array("cell", mattest.Cell, one), b.Array("s", mattest.Struct, one, []int32{32}),
		b.Array("z", mattest.Double|mattest.Complex, one, []float64{1}, []float64{2}),
		b.Array("sparse", mattest.Sparse|mattest.Logical, one, []int32{0}, []int32{0, 1}, []uint8{1}),
		b.Array("table", mattest.Opaque, nil, []int8{'M', 'C', 'O', 'S'}), b.Array("f", mattest.Function, one),
		b.Array("twice", mattest.Char, one, []uint16{'x'}), b.Array("twice", mattest.Single|mattest.Global, one, []float32{2}),
		b.Array("mask", mattest.Uint8|mattest.Logical, []int32{1, 3}, []uint8{1, 0, 1}),
		b.Array("empty", mattest.Double, []int32{0, 3}, []float64{}),
		b.Array("", mattest.Uint8, one, []uint8{7}),
	}
	arrays = map[string]*tensor.Tensor{
		"cube": counting(2, 3, 2), "twice": tensor.Full(2, 1, 1), "mask": tensor.From([]float32{1, 0, 1}, 1, 3), "empty": tensor.New(0, 3),
	}
	for _, c := range []struct {
		values any
		first  float32
	}{
		{[]int8{-3, 1}, -3}, {[]uint8{253, 1}, 253}, {[]int16{-300, 1}, -300}, {[]uint16{65000, 1}, 65000},
		{[]int32{-1 << 20, 1}, -1 << 20}, {[]uint32{1 << 31, 1}, 1 << 31}, {[]int64{-1 << 40, 1}, -1 << 40},
		{[]uint64{1 << 63, 1}, 1 << 63}, {[]float32{0.1, 1}, 0.1}, {[]float64{0.1, 1}, 0.1},
	} {
		name := fmt.Sprintf("%T", c.values)[2:]
		variables = append(variables, b.Array(name, mattest.Double, []int32{2, 1}, c.values))
		arrays[name] = tensor.From([]float32{c.first, 1}, 2, 1)
	}
	return b.File(variables...), arrays, map[string]string{
		"text": "char", "cell": "cell", "s": "struct", "z": "complex", "sparse": "sparse", "table": "object", "f": "function",
	}
}

var matBuilders = []mattest.Builder{{}, {BigEndian: true}, {Compressed: true}, {BigEndian: true, Compressed: true}}

func TestMAT(t *testing.T) {
	for _, b := range matBuilders {
		file, want, wantSkipped := mixedMAT(b)
		for _, r := range []io.Reader{bytes.NewReader(file), io.MultiReader(bytes.NewReader(file))} {
			got, skipped, err := ReadMAT(r)
			must.Succeed(t, err)
			if len(got) != len(want) || !maps.Equal(skipped, wantSkipped) {
				t.Errorf("%+v: read %v and skipped %v", b, slices.Sorted(maps.Keys(got)), skipped)
			}
			for name := range want {
				wantTensor(t, fmt.Sprintf("%+v %s", b, name), got[name], want[name])
			}
		}
	}
}

func TestMATStreamWithoutItsEnd(t *testing.T) {
	b := mattest.Builder{Compressed: true}
	packed := b.Array("x", mattest.Double, []int32{1, 2}, []uint8{0, 1})
	packed[4] -= 4
	got, _, err := ReadMAT(bytes.NewReader(b.File(packed[:len(packed)-4])))
	must.Succeed(t, err)
	wantTensor(t, "x", got["x"], counting(1, 2))
}

func TestColumnMajorInBlocks(t *testing.T) {
	want := counting(3, 4, 1, 5)
	var stored bytes.Buffer
	must.Succeed(t, writeValues(&stored, transposed(want)))
	for size := 1; size <= want.Len(); size++ {
		got := tensor.New(want.Shape()...)
		s := element.Stream{Reader: bytes.NewReader(stored.Bytes()), Type: dtypes["F32"]}
		must.Succeed(t, fill(transposed(got), s, make([]float32, size)))
		wantTensor(t, fmt.Sprint("blocks of ", size), got, want)
	}
}

func badMAT() map[string]string {
	var b mattest.Builder
	x := b.Array("x", mattest.Double, []int32{1, 2}, []float64{1, 2})
	flipped := b.Compress(x)
	flipped[len(flipped)-1] ^= 1
	file := func(variables ...[]byte) string { return string(b.File(variables...)) }
	return map[string]string{
		"":                                    "not a MAT file",
		file()[:100]:                          "cut off",
		file()[:124] + "\x00\x02IM":           `"-v7"`,
		file()[:124] + "\x00\x03IM":           "version 0x0300",
		"\x89HDF\r\n\x1a\n":                   "HDF5",
		"# Created by Octave 9.2.0\n# name: ": "Octave's own",
		"   1.0000000e+00   2.0000000e+00\n":  "-ascii",
		"\x00\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00x\x00": "v4",

		file(x[:len(x)-1]):             "cut off",
		file(x, x[:5]):                 "cut off",
		file(b.Compress(x[:len(x)-1])): "cut off",
		file(flipped):                  "checksum",
		file(b.Compress(append(x, make([]byte, 8)...))):                       "longer",
		file(b.Compress(b.Compress(x))):                                       "type 15",
		file(b.Element([]float64{1})):                                         "type 9",
		file(b.Array("x", mattest.Double, []int32{1, 3}, []float64{1, 2})):    "shape [1 3], but 16 bytes",
		file(b.Array("x", mattest.Double, []int32{-1, 0}, []uint8{})):         "negative",
		file(b.Array("x", mattest.Double, make([]int32, 65), []uint8{})):      "65 axes",
		file(b.Array(strings.Repeat("x", 5000), mattest.Char, []int32{})):     "5000 bytes",
		file(b.Array("x", mattest.Double, slices.Repeat([]int32{1e9}, 4))):    "too large",
		file(b.Compress([]byte("\x0e\x00\x00\x00\xf8\xff\xff\x7f" + "...."))): "cut off",
	}
}

func TestBadMAT(t *testing.T) {
	for file, want := range badMAT() {
		_, _, err := ReadMAT(strings.NewReader(file))
		wantError(t, file, want, err)
	}
}

func TestMATFromSciPy(t *testing.T) {
	python := os.Getenv("QUERN_TORCH_PYTHON")
	if python == "" || testing.Short() {
		t.Skip("needs QUERN_TORCH_PYTHON")
	}
	dir := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), python, "testdata/savemat.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, name := range []string{"plain.mat", "compressed.mat"} {
		arrays, skipped, err := LoadMAT(filepath.Join(dir, name))
		must.Succeed(t, err)
		wantTensor(t, name, arrays["mask"], tensor.From([]float32{1, 0}, 1, 2))
		delete(arrays, "mask")
		if len(arrays) != 10 || fmt.Sprint(skipped) != "map[c:cell s:struct sp:sparse text:char z:complex]" {
			t.Errorf("%s: read %d arrays and skipped %v", name, len(arrays), skipped)
		}
		for dtype, got := range arrays {
			wantTensor(t, dtype, got, counting(2, 3, 4))
		}
	}
	_, _, err := LoadMAT(filepath.Join(dir, "old.mat"))
	wantError(t, "old.mat", "MAT v4", err)
}

// The sums weigh each value by its place, and come from SciPy.
func TestRealMAT(t *testing.T) {
	dir := os.Getenv("QUERN_DATA")
	if dir == "" || testing.Short() {
		t.Skip("needs QUERN_DATA")
	}
	for _, c := range []struct {
		path, name string
		shape      []int
		sum        float64
	}{
		{"surf/amazon_SURF_L10.mat", "fts", []int{958, 800}, 7639515.0},
		{"decaf6/dslr_decaf.mat", "feas", []int{157, 4096}, 49182856.665979475},
		{"googlenet1024/webcam.mat", "fts", []int{295, 1024}, 8889752.576510806},
		{"mobilenetv2-1280/caltech.mat", "fts", []int{1123, 1280}, 22779978.679314733},
	} {
		arrays, _, err := LoadMAT(filepath.Join(dir, "office-caltech", c.path))
		must.Succeed(t, err)
		x, sum := arrays[c.name], 0.0
		for i, v := range x.Data() {
			sum += float64(v) * float64(i%101)
		}
		if !slices.Equal(x.Shape(), c.shape) || max(sum/c.sum, c.sum/sum) > 1+1e-9 || arrays["labels"].Len() != c.shape[0] {
			t.Errorf("%s: shape %v, sum %v, labels %v", c.path, x.Shape(), sum, arrays["labels"].Shape())
		}
	}
}
