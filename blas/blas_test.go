package blas

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/internal/simd/simdtest"
)

// A draw makes one call's arguments. Equal seeds give equal arguments.
type draw struct {
	*rand.Rand
	memory   *simdtest.Memory
	spoil    int // counts down to the argument that is made invalid
	operands [][]float32
}

// or returns good, unless it is this argument's turn to be bad.
func (d *draw) or(good, bad int) int {
	if d.spoil--; d.spoil == 0 {
		return bad
	}
	return good
}

func (d *draw) size(most int) int { return d.or(int(math.Pow(float64(most), d.Float64()*1.1-0.1)), -1) }
func (d *draw) inc() int          { return d.or([]int{1, 1, 1, -1, -1, 3, -2}[d.IntN(7)], 0) }
func (d *draw) scalar() float32   { return []float32{0, 1, 1, -0.5, 2}[d.IntN(5)] }

func (d *draw) transpose() blas.Transpose {
	return blas.Transpose(d.or(int([]blas.Transpose{blas.NoTrans, blas.NoTrans, blas.Trans, blas.ConjTrans}[d.IntN(4)]), 'X'))
}

// floats returns n values or a few more, which a call must leave alone.
func (d *draw) floats(n int) []float32 {
	s := d.memory.Floats(max(d.or(n+d.IntN(2)*3, n-1), 0))
	for i := range s {
		s[i] = 2*d.Float32() - 1
	}
	d.operands = append(d.operands, s)
	return s
}

func (d *draw) vector(n, inc int) []float32 { return d.floats((n-1)*max(inc, -inc) + 1) }

func (d *draw) matrix(t blas.Transpose, rows, cols int) (data []float32, ld int) {
	if t != blas.NoTrans {
		rows, cols = cols, rows
	}
	ld = d.or(max(cols, 1)+d.IntN(2)*5, cols-1)
	return d.floats((rows-1)*ld + cols), ld
}

var routines = map[string]func(impl blas.Float32, d *draw){
	"Sgemm": func(impl blas.Float32, d *draw) {
		tA, tB, m, n, k := d.transpose(), d.transpose(), d.size(70), d.size(70), d.size(70)
		a, lda := d.matrix(tA, m, k)
		b, ldb := d.matrix(tB, k, n)
		c, ldc := d.matrix(blas.NoTrans, m, n)
		impl.Sgemm(tA, tB, m, n, k, d.scalar(), a, lda, b, ldb, d.scalar(), c, ldc)
	},
	"Sgemv": func(impl blas.Float32, d *draw) {
		tA, m, n, incX, incY := d.transpose(), d.size(150), d.size(150), d.inc(), d.inc()
		a, lda := d.matrix(blas.NoTrans, m, n)
		lenX, lenY := n, m
		if tA != blas.NoTrans {
			lenX, lenY = m, n
		}
		x, y, alpha, beta := d.vector(lenX, incX), d.vector(lenY, incY), d.scalar(), d.scalar()
		if _, ok := impl.(gonum.Implementation); ok && incY == 1 {
			y = y[:max(min(lenY, len(y)), 0)] // with beta 0 it clears the whole slice
		}
		impl.Sgemv(tA, m, n, alpha, a, lda, x, incX, beta, y, incY)
	},
	"Sdot": func(impl blas.Float32, d *draw) {
		n, incX, incY := d.size(300), d.inc(), d.inc()
		dot := impl.Sdot(n, d.vector(n, incX), incX, d.vector(n, incY), incY)
		d.operands = append(d.operands, []float32{dot})
	},
	"Saxpy": func(impl blas.Float32, d *draw) {
		n, incX, incY := d.size(300), d.inc(), d.inc()
		impl.Saxpy(n, d.scalar(), d.vector(n, incX), incX, d.vector(n, incY), incY)
	},
	"Sscal": func(impl blas.Float32, d *draw) {
		n, inc := d.size(300), d.inc()
		impl.Sscal(n, d.scalar(), d.vector(n, inc), inc)
	},
}

// TestAgreesWithGonum compares every operand after a call, and any panic. Every
// other call has one invalid argument.
func TestAgreesWithGonum(t *testing.T) {
	calls := 1000
	if testing.Short() {
		calls = 100
	}
	simdtest.EachTier(t, func(t *testing.T) {
		memory, tol := simdtest.NewMemory(t), 1e-5
		if simd.Tier() == "generic" {
			tol = 0 // it is gonum that runs
		}
		for name, routine := range routines {
			for seed := range calls {
				call := func(impl blas.Float32) (operands [][]float32, p any) {
					d := &draw{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), memory: memory, spoil: seed % 2 * (seed / 2 % 12)}
					p = simdtest.Panic(func() { routine(impl, d) })
					return d.operands, p
				}
				err := memory.Run(func() error {
					want, wantPanic := call(gonum.Implementation{})
					got, gotPanic := call(Implementation{})
					if gotPanic != wantPanic {
						return fmt.Errorf("panicked with %v, want %v", gotPanic, wantPanic)
					}
					for i := range want {
						if err := simdtest.Compare(got[i], want[i], tol); err != nil {
							return fmt.Errorf("operand %d: %w", i, err)
						}
					}
					return nil
				})
				if err != nil {
					t.Fatalf("%s, seed %d: %v", name, seed, err)
				}
			}
		}
	})
}

func TestZeroFactorHidesNaN(t *testing.T) { simdtest.EachTier(t, zeroFactorHidesNaN) }

func zeroFactorHidesNaN(t *testing.T) {
	var impl Implementation
	ones, nans := []float32{1, 1, 1, 1}, slices.Repeat([]float32{float32(math.NaN())}, 4)
	check := func(name string, start []float32, f func(out []float32), want ...float32) {
		out := slices.Clone(start[:len(want)])
		if f(out); !slices.Equal(out, want) {
			t.Errorf("%s: got %v, want %v", name, out, want)
		}
	}
	const n = blas.NoTrans
	check("Sgemm, beta 0", nans, func(c []float32) { impl.Sgemm(n, n, 2, 2, 2, 1, ones, 2, ones, 2, 0, c, 2) }, 2, 2, 2, 2)
	check("Sgemm, alpha 0", ones, func(c []float32) { impl.Sgemm(n, n, 2, 2, 2, 0, nans, 2, nans, 2, 3, c, 2) }, 3, 3, 3, 3)
	check("Sgemv, beta 0", nans, func(y []float32) { impl.Sgemv(n, 2, 2, 1, ones, 2, ones, 1, 0, y, -1) }, 2, 2)
	check("Sgemv, alpha 0", ones, func(y []float32) { impl.Sgemv(n, 2, 2, 0, nans, 2, nans, 1, 3, y, 1) }, 3, 3)
	check("Saxpy", ones, func(y []float32) { impl.Saxpy(2, 0, nans, 1, y, 1) }, 1, 1)
	check("Sscal", nans, func(x []float32) { impl.Sscal(2, 0, x, 1) }, 0, 0)
}

// A matrix of one row may have any leading dimension.
func TestHugeLeadingDimension(t *testing.T) {
	const n = blas.NoTrans
	ones := slices.Repeat([]float32{1}, 16)
	for _, ld := range []int{math.MaxInt32, math.MaxInt/4 + 1, math.MaxInt/2 + 1, math.MaxInt} {
		c := make([]float32, 8*16)
		Implementation{}.Sgemm(n, n, 8, 16, 1, 2, ones, 1, ones, ld, 0, c, 16)
		Implementation{}.Sgemm(blas.Trans, n, 8, 16, 1, 1, ones, ld, ones, 16, 1, c, 16)
		if slices.Min(c) != 3 || slices.Max(c) != 3 {
			t.Errorf("with %d: got %g to %g, want 3", ld, slices.Min(c), slices.Max(c))
		}
	}
}

func TestConcurrentCalls(t *testing.T) {
	const n = 72
	ones := slices.Repeat([]float32{1}, n*n)
	var wg sync.WaitGroup
	for caller := range 8 {
		wg.Go(func() {
			c := make([]float32, n*n)
			Implementation{}.Sgemm(blas.Trans, blas.Trans, n, n, n, float32(caller), ones, n, ones, n, 0, c, n)
			if want := float32(caller * n); slices.Min(c) != want || slices.Max(c) != want {
				t.Errorf("got %g to %g, want %g", slices.Min(c), slices.Max(c), want)
			}
		})
	}
	wg.Wait()
}
