//go:build !linux

package parallel

func makeHuge([]float32) {}

func yieldCore() {}
