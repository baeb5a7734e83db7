package tensorio

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
)

// errPickle is the error for a file written by torch.save. Such a file is a
// Python program, so only Python can read it; the message says how.
var errPickle = errors.New("this is a PyTorch pickle (.pt, .pth), not safetensors; convert it in Python: " +
	`import torch, safetensors.torch; ` +
	`s = torch.load("model.pt", map_location="cpu", weights_only=True); ` +
	`safetensors.torch.save_file({k: v.contiguous().clone() for k, v in s.get("state_dict", s).items()}, "model.safetensors")`)

// mistakes are the files that get taken for a model or its weights, by their first bytes.
var mistakes = []struct{ start, what string }{
	{`$`, "empty, not a safetensors file"},
	{`\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]`, "an ONNX model: read it with onnx.Load, or in the command under a name that ends in .onnx"},
	{`version h`, "a Git LFS pointer, not the file itself: fetch that with git lfs pull"},
	{`QUERNIDX`, "a search index: read it with search.Load"},
	{`\x93NUMPY`, "a NumPy array: read it with tensorio.LoadNPY"},
	{`MATLAB`, "a MATLAB file: read it with tensorio.LoadMAT"},
	{`\x89HDF`, "an HDF5 file, such as Keras writes: export the model to ONNX"},
	{`....TFL3`, "a TensorFlow Lite model: export it to ONNX"},
	{`GGUF`, "a GGUF model, which Quern does not read"},
	{`\x1f\x8b`, "a gzip archive: unpack it"},
	{`\x89PNG|\xff\xd8\xff`, "an image"},
	{`\s*<`, "HTML or XML, such as a download's error page"},
	{`\s*\{\s*"`, "JSON, such as a model's configuration"},
}

// notSafetensors says what a file that starts with head is instead.
func notSafetensors(head []byte) error {
	switch {
	case bytes.HasPrefix(head, []byte(zipMagic)): // as torch.save writes since PyTorch 1.6
		return fmt.Errorf("this is a zip archive: unpack it, or, if torch.save wrote it, %w", errPickle)
	case len(head) > 1 && head[0] == 0x80 && 2 <= head[1] && head[1] <= 5: // a bare pickle's protocol number
		return errPickle
	}
	runes := make([]rune, len(head)) // since a pattern matches characters, not bytes
	for i, b := range head {
		runes[i] = rune(b)
	}
	for _, m := range mistakes {
		if regexp.MustCompile(`(?s)^(?:` + m.start + `)`).MatchString(string(runes)) {
			return errors.New("this is " + m.what)
		}
	}
	return errors.New("not a safetensors file")
}
