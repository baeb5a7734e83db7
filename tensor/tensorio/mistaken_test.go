package tensorio

import (
	"strings"
	"testing"
)

func TestMistakenFilesAreNamed(t *testing.T) {
	for file, want := range map[string]string{
		"":                             "empty",
		"\x08\x07\x3a\xe5\x01\x0a\x21": "onnx.Load",
		"QUERNIDX\x01\x00":             "search.Load",
		"\x93NUMPY\x01\x00v\x00":       "LoadNPY",
		"\x89HDF\r\n\x1a\n\x00":        "HDF5",
		"\x1c\n\x00\x00TFL3\x00":       "TensorFlow Lite",
		"\xff\xd8\xff\xe0\x00\x10JFIF": "an image",
		"\n<!DOCTYPE html>":            "HTML",
		"{\n  \"architecture\"":        "JSON",
		"some other file":              "not a safetensors file",
	} {
		if _, _, err := ReadSafetensors(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}
