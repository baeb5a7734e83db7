package sysmem

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"syscall"
)

// processRoom returns what ulimit -v and -d leave.
func processRoom() int64 {
	var mapped, data, other int64 // in pages
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		_, _ = fmt.Sscan(string(statm), &mapped, &other, &other, &other, &other, &data)
	}
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	room := int64(math.MaxInt64)
	for resource, pages := range map[int]int64{syscall.RLIMIT_AS: mapped, syscall.RLIMIT_DATA: data} {
		var limit syscall.Rlimit
		if syscall.Getrlimit(resource, &limit) == nil && limit.Cur < 1<<62 {
			room = min(room, int64(limit.Cur)-pages*int64(os.Getpagesize())+int64(m.HeapIdle))
		}
	}
	return room
}
