//go:build !linux || !(amd64 || arm64) || android

package mpi

import (
	"fmt"
	"runtime"
)

func load() (*library, error) {
	return nil, fmt.Errorf("the program was started by an MPI launcher, but MPI needs Linux on amd64 or arm64, not %s/%s", runtime.GOOS, runtime.GOARCH)
}

func keepSignals() (restore func()) { return func() {} }

func yield() {}
