//go:build (amd64 || arm64) && !android

package mpi

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// The ABI's own name, Debian's for it, and Open MPI's, which is tried only so that the
// error can say what is installed.
var libraryNames = []string{"libmpi.so.12", "libmpich.so.12", "libmpi.so.40"}

// load returns the first library that will do.
func load() (*library, error) {
	var unfit error
	var causes []string
	for _, name := range libraryNames {
		handle, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
		if err != nil {
			causes = append(causes, err.Error())
			continue
		}
		lib, err := bind(handle)
		if err == nil {
			// Its plug-ins may need its symbols. Had a refused library's been global too, they would come first.
			_, err = purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_GLOBAL)
			return lib, err
		}
		unfit = cmp.Or(unfit, fmt.Errorf("%s: %w", name, err))
	}
	return nil, cmp.Or(unfit, fmt.Errorf("there is no MPI library: %s, installed or on LD_LIBRARY_PATH (%s)", wanted, strings.Join(causes, "; ")))
}

func bind(handle uintptr) (*library, error) {
	lib := new(library)
	for field, value := range reflect.ValueOf(lib).Elem().Fields() {
		name := "MPI_" + field.Tag.Get("c")
		address, err := purego.Dlsym(handle, name)
		if err != nil {
			return nil, fmt.Errorf("the MPI library has no %s, and %s", name, wanted)
		}
		purego.RegisterFunc(value.Addr().Interface(), address)
	}
	return lib, lib.checkABI()
}

// keepSignals returns a function that puts back the present signal handlers. UCX and other
// transports install their own as they load, under which a nil dereference in Go would
// be a crash instead of a panic, and signal.Notify would miss signals.
func keepSignals() (restore func()) {
	type action [4]uint64 // the kernel's struct sigaction
	sigaction := func(signal int, set, old *action) {
		const maskBytes = 8
		// Only setting SIGKILL and SIGSTOP fails.
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), maskBytes, 0, 0)
	}
	var saved [31]action
	for i := range saved {
		sigaction(i+1, nil, &saved[i])
	}
	return func() {
		for i := range saved {
			sigaction(i+1, &saved[i], nil)
		}
	}
}

func yield() { _, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
