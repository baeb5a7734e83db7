//go:build !linux

package captest

import "errors"

func limit() error           { return errors.ErrUnsupported }
func usage() (string, error) { return "", errors.ErrUnsupported }
