package data

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// readPath lists a folder, a zip, or a folder inside a zip. For any other file it
// returns that file, and its folder's other files.
func (o *opener) readPath(path string) (root *folder, single *file, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		if root, err := o.insideZip(path); root != nil || err != nil {
			return root, nil, err
		}
		return nil, nil, errAt(path, err)
	case info.IsDir():
		root = newFolder(path)
		return root, nil, o.walk(root, nil)
	case !info.Mode().IsRegular():
		return nil, nil, fmt.Errorf("%q is not a folder or a regular file", path)
	case extension(path) == ".zip":
		root, err = o.readZip(path)
		return root, nil, err
	}

	root = newFolder(filepath.Dir(path))
	entries, _ := os.ReadDir(root.path) // a missing companion is reported when it is needed
	for _, e := range entries {
		if name := e.Name(); idxName.MatchString(name) || slices.Contains(nameFiles, name) {
			root.addFile(name, onDisk(filepath.Join(root.path, name)))
		}
	}
	return root, root.addFile(filepath.Base(path), onDisk(path)), nil
}

// maxVisits stops a web of links, through which paths multiply without any loop.
const maxVisits = 32

// walk fills d from disk. It follows symbolic links, except those to a folder that
// holds one it came through: the real paths of these are in trail.
func (o *opener) walk(d *folder, trail []string) error {
	if err := o.ctx.Err(); err != nil {
		return err
	}
	resolved, err := realPath(d.path)
	if err != nil {
		return errAt(d.path, err)
	}
	if slices.ContainsFunc(trail, func(p string) bool { return strings.HasPrefix(p, resolved) }) {
		return nil
	}
	if o.visits[resolved]++; o.visits[resolved] > maxVisits {
		return fmt.Errorf("symbolic links lead to %q in more than %d ways", resolved, maxVisits)
	}
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return errAt(d.path, err)
	}
	for _, e := range entries {
		name, kind := e.Name(), e.Type()
		if isJunk(name) {
			continue
		}
		path := filepath.Join(d.path, name)
		if !kind.IsDir() && !kind.IsRegular() {
			if info, err := os.Stat(path); err == nil {
				kind = info.Mode()
			} else if hasImageExtension(name) {
				kind = 0 // to be reported with the other unreadable images
			} else {
				o.note("ignored the broken link %q", path)
			}
		}
		if kind.IsRegular() {
			d.addFile(name, onDisk(path)).zip = extension(name) == ".zip"
		} else if kind.IsDir() {
			if err := o.walk(d.folder(name), append(trail, resolved)); err != nil {
				return err
			}
		}
	}
	return nil
}

// realPath returns a folder's absolute path without links, ending in a separator.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	path, err = filepath.EvalSymlinks(path)
	const separator = string(filepath.Separator)
	return strings.TrimSuffix(path, separator) + separator, err
}

func onDisk(path string) opening {
	return func() (io.ReadCloser, int64, error) { return sized(os.Open(path)) }
}

func sized(f fs.File, err error) (io.ReadCloser, int64, error) {
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		_ = f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}

func readFS(fsys fs.FS) (*folder, error) {
	root := newFolder(".")
	return root, fs.WalkDir(fsys, ".", func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			root.addPath(path, func() (io.ReadCloser, int64, error) { return sized(fsys.Open(path)) })
		}
		return err
	})
}
