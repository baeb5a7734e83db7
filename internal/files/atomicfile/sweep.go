package atomicfile

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// A temporary file that has not changed for this long has lost its writer to a kill.
const abandoned = time.Hour

var lastSweep struct {
	sync.Mutex
	dir string
	at  time.Time
}

// sweepAbandoned removes dir's abandoned files, unless it has just done so: listing the
// folder for each of many files would take time as the square of their number.
func sweepAbandoned(dir string) {
	lastSweep.Lock()
	due := lastSweep.dir != dir || time.Since(lastSweep.at) > abandoned
	if due {
		lastSweep.dir, lastSweep.at = dir, time.Now()
	}
	lastSweep.Unlock()
	if due {
		sweep(dir, hidden, abandoned)
	}
}

// sweep removes the temporary files of that prefix and at least that age, as far as it can.
func sweep(dir, prefix string, age time.Duration) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), prefix) || !strings.HasSuffix(e.Name(), suffix) {
			continue
		}
		if info, err := e.Info(); err == nil && (age == 0 || time.Since(info.ModTime()) > age) {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}
