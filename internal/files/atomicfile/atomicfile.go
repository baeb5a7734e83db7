// Package atomicfile replaces files so that a crash, a kill or a full disk
// leaves either the old contents or the new, never a part of them.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Every temporary file's name starts and ends with these.
const hidden, suffix = ".quern-", ".tmp"

// Write replaces the file at path with what write produces, once that is safely
// on disk. It keeps an existing file's permissions and writes through a symbolic
// link. The writer is buffered.
func Write(path string, write func(io.Writer) error) error {
	return describe(path, replace(path, write))
}

// Check reports whether Write could create path, so that long work can fail
// before it starts. That work is to be the path's only writer, so Check also
// removes what killed writers have left. Path itself stays as it is.
func Check(path string) error {
	f, target, err := createBeside(path)
	if err == nil {
		discard(f)
		sweep(filepath.Dir(target), prefix(target), 0)
	}
	return describe(path, err)
}

func replace(path string, write func(io.Writer) error) error {
	f, target, err := createBeside(path)
	if err != nil {
		return err
	}
	defer discard(f)
	sweepAbandoned(filepath.Dir(target))

	w := bufio.NewWriterSize(f, 1<<16)
	if err := write(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	if err := f.Close(); err != nil {
		return err
	}
	if err := persist(func() error { return os.Rename(f.Name(), target) }, held); err != nil {
		return err
	}
	syncDir(filepath.Dir(target))
	return nil
}

// createBeside creates a hidden temporary file in the folder of the file that
// path leads to, since a rename is atomic only within one file system.
func createBeside(path string) (f *os.File, target string, err error) {
	if path == "" {
		return nil, "", errors.New("the file name is empty")
	}
	target = resolve(path)
	old, err := os.Stat(target)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, "", err
	case old.IsDir():
		return nil, "", errors.New("it is a folder")
	case !old.Mode().IsRegular():
		return nil, "", errors.New("it is not a regular file")
	}

	// os.CreateTemp would ignore the umask and make every new file private.
	name, perm := filepath.Join(filepath.Dir(target), prefix(target)+rand.Text()+suffix), fs.FileMode(0o666)
	if old != nil {
		perm = old.Mode().Perm()
	}
	if f, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm); err != nil {
		return nil, "", err
	}
	if old != nil {
		_ = f.Chmod(perm) // against the umask; not every file system has permissions
	}
	return f, target, nil
}

// resolve follows path's symbolic links, also to a file that is yet to be written. What
// cannot be followed is left for os.Stat to explain.
func resolve(path string) string {
	const maxLinks = 40
	for range maxLinks {
		dir, name := filepath.Split(path)
		if resolved, err := filepath.EvalSymlinks(dir); err == nil && name != "" {
			path = filepath.Join(resolved, name)
		}
		link, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(link) { // filepath.Join would take a ".." before the link ahead of it
			link = filepath.Dir(path) + string(filepath.Separator) + link
		}
		path = link
	}
	return path
}

// prefix starts the name of each of target's temporary files. Target's own name may be
// too long to add to.
func prefix(target string) string {
	sum := sha256.Sum256([]byte(filepath.Base(target)))
	return fmt.Sprintf("%s%x-", hidden, sum[:8])
}

// discard removes a temporary file, unless it has been renamed.
func discard(f *os.File) {
	_ = f.Close()
	_ = os.Remove(f.Name())
}

// syncDir makes a rename durable. Windows and some network file systems cannot
// sync a folder, and the file is whole either way, so failure is not reported.
func syncDir(dir string) {
	if d, err := os.Open(dir); err == nil {
		_ = d.Sync()
		_ = d.Close()
	}
}

// describe reports a failure under the caller's path instead of the temporary file's.
func describe(path string, err error) error {
	if err == nil {
		return nil
	}
	if pe, ok := errors.AsType[*fs.PathError](err); ok && filepath.Ext(pe.Path) == suffix {
		err = pe.Err
	}
	return &fs.PathError{Op: "write", Path: path, Err: err}
}
