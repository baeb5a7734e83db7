// Package sysmem tells how much more memory this process may take, and how much training would.
package sysmem

import (
	"math"
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Available returns the least of what the machine, the container and the process's own
// limits leave, in bytes. It does not count other processes, which come and go.
func Available() int64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	least := processRoom()
	for _, total := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if bytes, err := total(); err == nil && bytes < math.MaxInt64 {
			least = min(least, int64(bytes)-int64(m.HeapInuse))
		}
	}
	return max(least, 0)
}
