package tensorio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/tensor"
)

func counting(shape ...int) *tensor.Tensor {
	x := tensor.New(shape...)
	for i := range x.Data() {
		x.Data()[i] = float32(i)
	}
	return x
}

func wantTensor(t *testing.T, name string, got, want *tensor.Tensor) {
	t.Helper()
	if got == nil || !slices.Equal(got.Shape(), want.Shape()) || !slices.Equal(got.Data(), want.Contiguous().Data()) {
		t.Errorf("%s: got %v, want %v", name, got, want)
	}
}

func wantError(t *testing.T, file, want string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("%.300q: got %v, want one line with %q", file, err, want)
	}
}

func npyFile(descr, fortran, shape, data string) string {
	text := fmt.Sprintf("{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n", descr, fortran, shape)
	return string(le.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(text)))) + text + data
}

func safetensorsFile(header, data string) string {
	return string(le.AppendUint64(nil, uint64(len(header)))) + header + data
}

func TestRoundTrip(t *testing.T) {
	tensors := map[string]*tensor.Tensor{
		"scalar": tensor.Full(3), "vector": counting(5), "empty": counting(2, 0), "long": counting(3, 6000),
		"view": counting(2, 3, 4).Permute(2, 0, 1), "名前\n": counting(1),
	}
	var stream bytes.Buffer
	names := slices.Sorted(maps.Keys(tensors))
	for _, name := range names {
		must.Succeed(t, WriteNPY(&stream, tensors[name]))
	}
	for _, name := range names {
		got, err := ReadNPY(&stream)
		must.Succeed(t, err)
		wantTensor(t, name, got, tensors[name])
	}

	metadata := map[string]string{"b": `"<>"`, "a": "é"}
	var first, second bytes.Buffer
	must.Succeed(t, WriteSafetensors(&first, tensors, metadata))
	got, gotMetadata, err := ReadSafetensors(io.MultiReader(bytes.NewReader(first.Bytes())))
	must.Succeed(t, err)
	for name, want := range tensors {
		wantTensor(t, name, got[name], want)
	}
	must.Succeed(t, WriteSafetensors(&second, got, gotMetadata))
	if !maps.Equal(gotMetadata, metadata) || !bytes.Equal(first.Bytes(), second.Bytes()) {
		t.Errorf("writing what was read gave other bytes; metadata %v", gotMetadata)
	}
	if n := le.Uint64(first.Bytes()); n%8 != 0 {
		t.Errorf("a header of %d bytes leaves the data unaligned", n)
	}
}

func TestNPYVariants(t *testing.T) {
	for file, want := range map[string]*tensor.Tensor{
		npyFile("'|u1'", "True", "(2, 3)", "\x00\x03\x01\x04\x02\x05"):        counting(2, 3),
		npyFile("'>i2'", "False", "(2L,)", "\xff\xfe\x01\x00"):                tensor.From([]float32{-2, 256}, 2),
		npyFile("'|b1'", "False", "(2,)", "\x01\x00"):                         tensor.From([]float32{1, 0}, 2),
		npyFile("'<f2'", "True", "()", "\x00\xc1"):                            tensor.Full(-2.5),
		npyFile("'>f8'", "False", "(1,)", "\x3f\xf8\x00\x00\x00\x00\x00\x00"): tensor.Full(1.5, 1),
	} {
		got, err := ReadNPY(strings.NewReader(file))
		must.Succeed(t, err)
		wantTensor(t, file[10:50], got, want)
	}
}

var badNPY = map[string]string{
	"":                                    "not a .npy",
	"PK\x03\x04abcdef":                    ".npz",
	npyMagic + "\x01\x01":                 "version 1.1",
	npyMagic + "\x04\x00":                 "version 4.0",
	npyMagic + "\x02\x00\xff\xff\xff\x7f": "too long",
	npyFile("'<f4'", "False", "(2,)", "")[:30]:                     "cut off",
	npyFile("'<f4'", "False", "(10000, 10000)", "abcd"):            "cut off",
	npyFile("'<f4'", "False", "(4294967296, 4294967296)", ""):      "too large",
	npyFile("'<f4'", "False", "(0, 4294967296, 4294967296)", ""):   "too large",
	npyFile("'<f4'", "False", "(99999999999999999999999999,)", ""): "invalid size",
	npyFile("'<f4'", "False", "(-1,)", ""):                         "damaged",
	npyFile("'<c8'", "False", "()", ""):                            `"c8" is not supported`,
	npyFile("'|O'", "False", "()", ""):                             "text or Python objects",
	npyFile("'<U5'", "False", "()", ""):                            "text or Python objects",
	npyFile("'<M8[s]'", "False", "()", ""):                         `"M8[s]" is not supported`,
	npyFile("[('a', '<f4')]", "False", "()", ""):                   "records",
}

var badSafetensors = map[string]string{
	"":                                  "not a safetensors",
	"PK\x03\x04\x00\x00\x08":            "safetensors.torch.save_file",
	"\x80\x02\x8a\x0al\xfc":             "safetensors.torch.save_file",
	safetensorsFile(`{"a":1}`, "")[:12]: "cut off",
	safetensorsFile(`{}`, "x"):          "damaged",
	"version https://git-lfs":           "Git LFS",
	safetensorsFile(`{}{}`, ""):         "closing brace",
	safetensorsFile(`{"a":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},"\u0061":{}}`, ""):           "twice",
	safetensorsFile(`{"a":{"dtype":"U8","data_offsets":[0,1]}}`, "x"):                                  "needs a dtype, a shape",
	safetensorsFile(`{"a":{"dtype":"U8","shape":[-1],"data_offsets":[0,1]}}`, "x"):                     "needs a dtype, a shape",
	safetensorsFile(`{"a":null}`, ""):                                                                  "damaged",
	safetensorsFile(`{"__metadata__":{"a":1}}`, ""):                                                    "damaged",
	safetensorsFile(`{"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}`, "x"):                      "cut off",
	safetensorsFile(`{"a":{"dtype":"U8","shape":[2],"data_offsets":[0,1]}}`, "x"):                      "damaged",
	safetensorsFile(`{"a":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}}`, "xx"):                     "damaged",
	safetensorsFile(`{"a":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}}`, "x"):                 "F8_E4M3",
	safetensorsFile(`{"a":{"dtype":"U8","shape":[0,4294967296,4294967296],"data_offsets":[0,0]}}`, ""): "too large",
	safetensorsFile(`{"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},`+
		`"b":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}`, "x"): "damaged",
}

func TestBadFiles(t *testing.T) {
	for file, want := range badNPY {
		_, err := ReadNPY(strings.NewReader(file))
		wantError(t, file, want, err)
	}
	for file, want := range badSafetensors {
		_, _, err := ReadSafetensors(strings.NewReader(file))
		wantError(t, file, want, err)
	}
	for _, name := range []string{metadataKey, "\xff"} {
		wantError(t, name, "cannot name", WriteSafetensors(io.Discard, map[string]*tensor.Tensor{name: counting(1)}, nil))
	}
}

// A header of 0x280 bytes starts as a pickle does.
func TestHeaderLengthIsNotMistakenForPickle(t *testing.T) {
	_, _, err := ReadSafetensors(strings.NewReader(safetensorsFile("{}"+strings.Repeat(" ", 0x280-2), "")))
	must.Succeed(t, err)
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(npyFile("'>u2'", "True", "(2, 1)", "abcd")))
	f.Add([]byte(safetensorsFile(`{"a":{"dtype":"BF16","shape":[1],"data_offsets":[0,2]}}`, "xx")))
	for _, files := range []map[string]string{badNPY, badSafetensors} {
		for file := range files {
			f.Add([]byte(file))
		}
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		tensors, _, _ := ReadSafetensors(bytes.NewReader(file))
		if tensors == nil { // with a length that fits, a changed header gets through
			end := bytes.LastIndexByte(file, '}') + 1
			tensors, _, _ = ReadSafetensors(strings.NewReader(safetensorsFile(string(file[min(8, end):end]), string(file[end:]))))
		}
		if x, err := ReadNPY(bytes.NewReader(file)); err == nil {
			tensors = map[string]*tensor.Tensor{"": x}
		}
		for _, x := range tensors {
			if len(x.Data()) > len(file) {
				t.Errorf("%d values from %d bytes", x.Len(), len(file))
			}
		}
	})
}

func TestAgainstPython(t *testing.T) {
	python := os.Getenv("QUERN_TORCH_PYTHON")
	if python == "" || testing.Short() {
		t.Skip("needs QUERN_TORCH_PYTHON")
	}
	dir, want := t.TempDir(), counting(2, 3, 4)
	must.Succeed(t, SaveNPY(filepath.Join(dir, "go.npy"), want))
	must.Succeed(t, SaveSafetensors(filepath.Join(dir, "go.safetensors"),
		map[string]*tensor.Tensor{"x": want, "scalar": tensor.Full(1)}, map[string]string{"note": "<é>"}))

	script, err := filepath.Abs("testdata/peer.py")
	must.Succeed(t, err)
	_, advice, _ := strings.Cut(errPickle.Error(), "Python: ")
	cmd := exec.CommandContext(t.Context(), python, script, dir, advice)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	arrays, _ := filepath.Glob(filepath.Join(dir, "py-*.npy"))
	if len(arrays) != 24 {
		t.Errorf("found %d arrays", len(arrays))
	}
	for _, path := range arrays {
		got, err := LoadNPY(path)
		must.Succeed(t, err)
		wantTensor(t, path, got, want)
	}
	for _, name := range []string{"py.safetensors", "model.safetensors"} {
		tensors, _, err := LoadSafetensors(filepath.Join(dir, name))
		if err != nil || len(tensors) != 7 {
			t.Fatalf("%s: %d tensors, %v", name, len(tensors), err)
		}
		for dtype, got := range tensors {
			wantTensor(t, dtype, got, want)
		}
	}
	for _, name := range []string{"zip.pt", "model.pt"} {
		if _, _, err := LoadSafetensors(filepath.Join(dir, name)); !errors.Is(err, errPickle) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
