package atomicfile

import (
	"errors"
	"runtime"
	"syscall"
	"time"
)

// held reports whether err may mean that another program has the file open. On Windows that
// stops a rename, and virus scanners and indexers open every new file for a moment.
func held(err error) bool {
	const accessDenied, sharingViolation, lockViolation = 5, 32, 33
	code, _ := errors.AsType[syscall.Errno](err)
	return runtime.GOOS == "windows" && (code == accessDenied || code == sharingViolation || code == lockViolation)
}

// persist calls try again, for about four seconds, while its error is a passing one.
func persist(try func() error, passing func(error) bool) error {
	err := try()
	for pause := time.Millisecond; passing(err) && pause < 4*time.Second; pause *= 2 {
		time.Sleep(pause)
		err = try()
	}
	return err
}
