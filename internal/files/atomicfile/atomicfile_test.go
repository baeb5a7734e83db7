package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/quern/quern/internal/testing/must"
)

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func wantContents(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %.20q (%v), want %q", path, got, err, want)
	}
}

func TestOldFileLastsUntilTheNewIsWhole(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "model")
	must.Succeed(t, Write(path, text("old")))

	full := errors.New("disk full")
	err := Write(path, func(w io.Writer) error {
		must.Succeed(t, text(strings.Repeat("x", 1<<17))(w))
		wantContents(t, path, "old") // what a kill would leave
		return full
	})
	if !errors.Is(err, full) {
		t.Errorf("got %v, want %v", err, full)
	}
	wantContents(t, path, "old")

	must.Succeed(t, Write(path, text("new")))
	must.Succeed(t, Check(path))
	wantContents(t, path, "new")
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("temporary files remain: %v", entries)
	}
}

func TestLeftoversAreRemoved(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "model")
	leave := func(path string, age time.Duration) string {
		f, _, err := createBeside(path)
		must.Succeed(t, err)
		must.Succeed(t, f.Close())
		must.Succeed(t, os.Chtimes(f.Name(), time.Time{}, time.Now().Add(-age)))
		return f.Name()
	}
	want := func(name string, there bool) {
		t.Helper()
		if _, err := os.Stat(name); (err == nil) != there {
			t.Errorf("%s: %v", name, err)
		}
	}
	old, recent, oldOthers := leave(path, 2*abandoned), leave(path, 0), leave(path+"2", 2*abandoned)
	must.Succeed(t, Write(path, text("new")))
	want(old, false)
	want(oldOthers, false)
	others := leave(path+"2", 2*abandoned)
	must.Succeed(t, Write(path, text("new")))
	want(others, true) // the folder is not listed again so soon
	want(recent, true) // another process may be writing it
	must.Succeed(t, Check(path))
	want(recent, false)
	want(others, true)
	wantContents(t, path, "new")
}

func TestKeepsPermissionsAndLinks(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix permissions and links")
	}
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target"), filepath.Join(dir, "link")
	must.Succeed(t, os.WriteFile(target, nil, 0o600))
	must.Succeed(t, os.Symlink(target, link))
	must.Succeed(t, Write(link, text("new")))
	wantContents(t, target, "new")
	if info, err := os.Stat(target); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("permissions changed: %v, %v", info, err)
	}
}

// As when a checkpoint is sent to a larger disk before the run starts.
func TestLinkToANewFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix links")
	}
	t.Chdir(t.TempDir())
	must.Succeed(t, os.MkdirAll("scratch/deep", 0o777))
	for link, target := range map[string]string{"run": "folder/next", "folder": "scratch/deep", "scratch/deep/next": "../file", "loop": "loop"} {
		must.Succeed(t, os.Symlink(target, link))
	}
	must.Succeed(t, Write("run", text("new")))
	wantContents(t, "scratch/file", "new")
	wantContents(t, "run", "new")
	if Write("loop", text("")) == nil {
		t.Error("a link to itself was replaced")
	}
}

func TestCheckNamesThePath(t *testing.T) {
	dir := t.TempDir()
	missing := filepath.Join(dir, "missing", "model")
	if err := Check(missing); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), missing) || strings.Contains(err.Error(), ".tmp") {
		t.Errorf("missing folder: %v", err)
	}
	for _, path := range []string{dir, "", filepath.Join(dir, strings.Repeat("n", 300)), filepath.Join(dir, "new") + string(filepath.Separator)} {
		if Check(path) == nil || Write(path, text("")) == nil {
			t.Errorf("%q was accepted", path)
		}
	}
}
