package mpi

import (
	"fmt"
	"testing"
)

// BenchmarkAllReduce sums one value, and as many as the CNN of examples/distributed has
// weights. Run it under mpiexec, with a fixed count such as -test.benchtime 500x.
func BenchmarkAllReduce(b *testing.B) {
	w, err := Open(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	defer w.Close()
	if w.Size() == 1 {
		b.Skip("needs mpiexec")
	}
	for _, n := range []int{1, 421_642} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			values := make([]float32, n)
			b.SetBytes(int64(4 * n))
			for b.Loop() {
				if err := w.AllReduce(values); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
