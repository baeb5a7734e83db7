package onnx

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/onnx/internal/wire"
)

const (
	oldestOpset, newestOpset = 11, 27

	maxFileSize = 1<<31 - 1 // the limit of a protocol buffer

	// Metadata keys. Both values are JSON.
	preprocessKey, classesKey = "quern.preprocess", "quern.classes"
)

// ErrOpenShape is the cause when a file leaves an input's height, width or other size open,
// besides the batch, and the caller did not supply it.
var ErrOpenShape = errors.New("only the batch size may stay open")

// Load imports an ONNX file. It reads external data only from inside the file's folder.
//
// Most files need no shapes. For one that leaves more than the batch size open, shapes has
// the shape of one sample of each input, such as {3, 224, 224}. Other inputs keep the shape
// that the file declares.
//
// A network that was exported for one batch size takes any, provided that its operations
// keep the samples apart.
func Load(path string, shapes ...[]int) (*infer.Model, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return loadFile(path, f, root.FS(), shapes)
}

// LoadFS is like [Load], for a file in fsys, such as an [embed.FS].
func LoadFS(fsys fs.FS, name string, shapes ...[]int) (*infer.Model, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	folder, err := fs.Sub(fsys, path.Dir(name))
	if err != nil {
		return nil, err
	}
	return loadFile(name, f, folder, shapes)
}

// LoadBytes is like [Load], for the contents of a file that has no external data.
func LoadBytes(data []byte, shapes ...[]int) (*infer.Model, error) {
	m, err := load(data, nil, shapes)
	if err != nil {
		return nil, fmt.Errorf("onnx: %w", err)
	}
	return m, nil
}

func loadFile(name string, f fs.File, folder fs.FS, shapes [][]int) (*infer.Model, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return nil, fmt.Errorf("%s: not an ONNX model, which is a regular file of under 2 GiB", name)
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	m, err := load(data, folder, shapes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

func load(data []byte, folder fs.FS, shapes [][]int) (*infer.Model, error) {
	file, err := wire.Decode(data)
	if err != nil {
		if strings.HasPrefix(string(data[:min(len(data), 32)]), "version https://git-lfs") {
			return nil, errors.New("this is a Git LFS pointer, not the model itself: run git lfs pull")
		}
		return nil, fmt.Errorf("not an ONNX model, or a damaged one: %w", err)
	}
	switch {
	case file.Opset == 0:
		return nil, errors.New("not an ONNX model, or a damaged one: it names no opset")
	case file.Opset < oldestOpset || file.Opset > newestOpset:
		return nil, fmt.Errorf("%w; opsets %d to %d can be read, and Python's onnx.version_converter converts others",
			unsupported{fmt.Sprintf("opset %d", file.Opset)}, oldestOpset, newestOpset)
	}
	g, err := convert(file, newStore(folder), shapes)
	if err != nil {
		return nil, err
	}
	for _, field := range []struct {
		key  string
		into any
	}{{preprocessKey, &g.Preprocess}, {classesKey, &g.Classes}} {
		if text, ok := file.Metadata[field.key]; ok {
			d := json.NewDecoder(strings.NewReader(text))
			d.DisallowUnknownFields()
			if err := d.Decode(field.into); err != nil {
				return nil, fmt.Errorf("metadata %s: %w", field.key, err)
			}
		}
	}
	m, err := frozen.NewModel(g)
	if err != nil {
		return nil, err
	}
	return m.(*infer.Model), nil
}
