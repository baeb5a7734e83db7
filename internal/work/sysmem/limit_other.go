//go:build !linux

package sysmem

import "math"

func processRoom() int64 { return math.MaxInt64 }
