package strided

import (
	"cmp"
	"math"
	"slices"

	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// Gather copies the given positions along an axis of src to dst. Both are dense
// and have their axes in the same order in memory.
func Gather(r *parallel.Runner, dst, src Array, axis int, indices []int) {
	gathering{all: src.Data, picked: dst.Data, indices: indices}.run(r, src, axis)
}

// Scatter is the gradient of Gather: it adds src to the given positions of dst.
func Scatter(r *parallel.Runner, dst, src Array, axis int, indices []int) {
	gathering{all: dst.Data, picked: src.Data, indices: indices, scatter: true}.run(r, dst, axis)
}

// A gathering sees all as (outer, n, inner) and picked as (outer, len(indices), inner).
type gathering struct {
	all, picked              []float32
	indices                  []int
	scatter                  bool
	outer, n, inner, perTask int
}

func (j gathering) run(r *parallel.Runner, all Array, axis int) {
	j.n, j.inner = all.Shape[axis], all.Strides[axis]
	j.outer = Len(all.Shape) / (j.n * j.inner)
	j.perTask = max(1, taskLen/(len(j.indices)*j.inner))
	parallel.For(r, ceilDiv(j.outer, j.perTask), j)
}

func (j *gathering) Do(task int, _ *parallel.Scratch) {
	for o := task * j.perTask; o < min((task+1)*j.perTask, j.outer); o++ {
		for k, i := range j.indices {
			all := j.all[(o*j.n+Wrap(i, j.n))*j.inner:][:j.inner]
			picked := j.picked[(o*len(j.indices)+k)*j.inner:][:j.inner]
			if j.scatter {
				simd.Add(all, all, picked)
			} else {
				copy(picked, all)
			}
		}
	}
}

// Largest returns the positions of the k largest of n elements that lie stride apart in x, largest
// first. Of equals the first wins, and NaN is larger than any number. It collects candidates in
// best, and culls them whenever it has 2k.
func Largest(best []int, x []float32, n, stride, k int) []int {
	order := func(i, j int) int {
		switch a, b := x[i*stride], x[j*stride]; {
		case a > b:
			return -1
		case a < b:
			return 1
		default: // negation puts NaN first for Compare
			return cmp.Or(cmp.Compare(-a, -b), i-j)
		}
	}
	floor := float32(math.NaN()) // no element is <= NaN
	for i := 0; ; i++ {
		for i < n && x[i*stride] <= floor {
			i++
		}
		if i == n {
			slices.SortFunc(best, order)
			return best[:k]
		}
		if best = append(best, i); len(best) == 2*k {
			slices.SortFunc(best, order)
			best, floor = best[:k], x[best[k-1]*stride]
		}
	}
}
