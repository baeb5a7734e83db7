// Package ints has the integer arithmetic that the standard library lacks.
package ints

// CeilDiv returns a/b rounded up, for a ≥ 0 and b > 0.
func CeilDiv[T int | int64](a, b T) T { return (a + b - 1) / b }
