package captest

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"time"
)

// limit caps writable memory, not address space, of which Go reserves much that it never uses.
func limit() error {
	return errors.Join(
		syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: maxMemory, Max: maxMemory}),
		syscall.Setrlimit(syscall.RLIMIT_CPU, &syscall.Rlimit{Cur: maxSeconds, Max: maxSeconds}))
}

// usage describes what this process has taken. Some sandboxes do not enforce the
// limits, so passing one is an error too.
func usage() (string, error) {
	var u syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
		return "", err
	}
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	seconds := time.Duration(u.Utime.Nano() + u.Stime.Nano()).Seconds()
	text := fmt.Sprintf("used %.2f s and %d MiB", seconds, m.Sys>>20)
	if seconds > maxSeconds || m.Sys > maxMemory {
		return "", errors.New(text)
	}
	return text, nil
}
