package onnx

import (
	"errors"
	"slices"
	"strings"
)

// unsupported lists the things that a valid file uses and Quern lacks.
type unsupported []string

func (u *unsupported) add(what string) {
	const most = 200 // more than ONNX has operators that Quern lacks
	if len(*u) < most && !slices.Contains(*u, what) {
		*u = append(*u, what)
	}
}

// note adds err to u if it is a refusal, and otherwise returns it.
func (u *unsupported) note(err error) error {
	if refusal, ok := errors.AsType[unsupported](err); ok {
		u.add(refusal[0])
		return nil
	}
	return err
}

// or returns u as an error, or err if u is empty.
func (u unsupported) or(err error) error {
	if len(u) > 0 {
		return u
	}
	return err
}

func (u unsupported) Error() string { return "unsupported: " + strings.Join(u, "; ") }

func (unsupported) Unwrap() error { return errors.ErrUnsupported }
