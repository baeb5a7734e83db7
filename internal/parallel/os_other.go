//go:build !linux

package parallel

func adviseHuge([]float32) {}

func yieldCore() {}
