package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestRenameWaitsForAScanner(t *testing.T) {
	inUse := &os.LinkError{Op: "rename", Err: syscall.Errno(32)}
	if held(inUse) != (runtime.GOOS == "windows") || held(nil) || held(fs.ErrNotExist) {
		t.Error("want Windows's sharing violation, and only that, to count as held")
	}
	synctest.Test(t, func(t *testing.T) {
		for scan, want := range map[time.Duration]error{0: nil, 3 * time.Second: nil, 5 * time.Second: inUse} {
			start := time.Now()
			err := persist(func() error {
				if time.Since(start) < scan {
					return inUse
				}
				return nil
			}, func(err error) bool { return errors.Is(err, inUse) })
			if !errors.Is(err, want) || time.Since(start) > 2*scan {
				t.Errorf("a scan of %v: got %v after %v", scan, err, time.Since(start))
			}
		}
	})
}
