// Package captest runs part of a test as a small service would run it: in a process
// that ends if it takes 2 GiB of memory or five seconds of processor time.
package captest

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

const (
	maxMemory  = 2 << 30
	maxSeconds = 5
	dirKey     = "QUERN_CAPTEST_DIR"
)

// Run calls prepare, which fills a folder, and then check in a limited child
// process. The child runs the test anew, so costly work belongs in prepare.
func Run(t *testing.T, prepare, check func(dir string)) {
	t.Helper()
	if runtime.GOOS != "linux" || testing.Short() {
		t.Skip("needs Linux and a full run")
	}
	if dir := os.Getenv(dirKey); dir != "" {
		if err := limit(); err != nil {
			t.Fatal(err)
		}
		check(dir)
		used, err := usage()
		if err != nil {
			t.Fatal(err)
		}
		t.Log(used)
		return
	}
	dir := t.TempDir()
	prepare(dir)
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", pattern)
	child.Env = append(os.Environ(), dirKey+"="+dir)
	out, err := child.CombinedOutput()
	used := regexp.MustCompile(`used .* MiB`).Find(out)
	if err != nil || used == nil {
		t.Fatalf("under 2 GiB and 5 s: %v\n%.2000s", err, out)
	}
	t.Logf("%s", used)
}
