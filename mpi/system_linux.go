//go:build (amd64 || arm64) && !android

package mpi

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// load returns the first library that will do.
func load() (*library, error) {
	var unfit error
	var causes []string
	for _, name := range candidates() {
		handle, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
		if err != nil {
			causes = append(causes, err.Error())
			continue
		}
		lib, err := bind(handle, strings.HasPrefix(filepath.Base(name), "libmpi_abi."))
		if err == nil {
			// Its plug-ins may need its symbols. Had a refused library's been global too, they would come first.
			if _, err = purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_GLOBAL); err != nil {
				return nil, err
			}
			lib.unload = func() error { return unload(handle) }
			return lib, purego.Dlclose(handle) // it was opened twice
		}
		unfit = cmp.Or(unfit, fmt.Errorf("%s: %w", name, err))
	}
	return nil, cmp.Or(unfit, fmt.Errorf("there is no MPI library: %s, installed or on LD_LIBRARY_PATH (%s)", wanted, strings.Join(causes, "; ")))
}

// unload closes the library, which runs its exit handlers, as a Go program's exit does not. Since
// MPICH 4.1, only they tell the launcher that a rank has ended well, and that the others may live.
// The transports stay loaded, since they may have left threads and hooks behind.
func unload(handle uintptr) error {
	const noLoad = 4 // RTLD_NOLOAD: only count one more use of what is loaded
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(maps)) {
		if at := strings.IndexByte(line, '/'); at >= 0 {
			path := strings.TrimSpace(line[at:])
			if name := filepath.Base(path); strings.Contains(name, ".so") && !strings.HasPrefix(name, "libmpi") {
				_, _ = purego.Dlopen(path, purego.RTLD_LAZY|noLoad) // it fails for a file that is no library
			}
		}
	}
	return purego.Dlclose(handle)
}

// bind reads an open library. One that is named as the standard ABI must say that it is, since drafts had other values.
func bind(handle uintptr, standard bool) (*library, error) {
	lib := new(library)
	address := func(symbol string) uintptr {
		at, _ := purego.Dlsym(handle, symbol)
		return at
	}
	for field, value := range reflect.ValueOf(&lib.functions).Elem().Fields() {
		name := "MPI_" + field.Tag.Get("c")
		if address(name) == 0 {
			return nil, fmt.Errorf("the MPI library has no %s, and %s", name, wanted)
		}
		purego.RegisterFunc(value.Addr().Interface(), address(name))
	}
	var major int32
	if at := address("MPI_Abi_get_version"); at != 0 {
		var getVersion func(major, minor *int32) int32
		purego.RegisterFunc(&getVersion, at)
		getVersion(&major, new(int32))
	}
	if standard && major != 1 {
		return nil, fmt.Errorf("the MPI library has a draft or a later version of the standard ABI, but %s", wanted)
	}
	return lib, lib.identify(major, address)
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
