package infer

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/quern/quern/internal/atomicfile"
	"github.com/quern/quern/internal/frozen"
)

// Load reads the .quern file at path.
func Load(path string) (*Model, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return loadFile(f, path)
}

// LoadFS reads a .quern file from a file system, such as an embed.FS.
func LoadFS(fsys fs.FS, name string) (*Model, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	return loadFile(f, name)
}

// LoadBytes reads a .quern file's contents, which it does not keep.
func LoadBytes(file []byte) (*Model, error) { return read(bytes.NewReader(file), len(file)) }

// Read reads a .quern file from r, to its end.
func Read(r io.Reader) (*Model, error) { return read(r, 0) }

func loadFile(f fs.File, name string) (*Model, error) {
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	m, err := read(f, int(min(info.Size(), math.MaxInt)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

func read(r io.Reader, size int) (_ *Model, err error) {
	defer catch(&err)
	g, err := frozen.Read(r, size)
	if err != nil {
		return nil, err
	}
	return newModel(g, Limits{})
}

// Save writes m to a .quern file at path. Whatever happens, path holds either
// its previous contents or the whole new file.
func (m *Model) Save(path string) error { return atomicfile.Write(path, m.Write) }

// Write writes m as a .quern file. The same model always gives the same bytes.
func (m *Model) Write(w io.Writer) error { return m.graph.Write(w) }
