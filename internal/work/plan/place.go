package plan

import (
	"cmp"
	"errors"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/metal/parallel"
)

// Every block starts on a cache line.
const line = parallel.Line

// searched is how many of the highest live blocks a gap is sought among. Networks have
// far fewer, and without a bound a wide graph would take quadratic time.
const searched = 512

// place gives each block the lowest free address for as long as it is read. So
// a chain of layers passes its values back and forth within a little memory,
// which stays in cache.
func (s *schedule) place() error {
	read := func(slots []slot, step int) {
		for _, x := range slots {
			if x.block != nil {
				x.block.last = step
			}
		}
	}
	for i, st := range s.steps {
		read(st.in, i)
	}
	read(s.outputs, len(s.steps))

	var live []*block // by address
	ends := make([][]*block, len(s.steps)+1)
	find := func(b *block) int {
		i, _ := slices.BinarySearchFunc(live, b.at, func(x *block, at int) int { return cmp.Compare(x.at, at) })
		return i
	}
	insert := func(b *block) error {
		if b.len > graph.MaxLen-line-s.size {
			return errors.New("the model's values do not fit in any workspace")
		}
		i := max(len(live)-searched, 0)
		for ; i < len(live) && (live[i].at < b.at+b.len || b.at == 0 && i > 0); i++ {
			b.at = (live[i].at + live[i].len + line - 1) / line * line
		}
		live, s.size = slices.Insert(live, i, b), max(s.size, b.at+b.len)
		ends[b.last] = append(ends[b.last], b)
		return nil
	}
	for _, x := range s.inputs {
		if err := insert(x.block); err != nil {
			return err
		}
	}
	for i, st := range s.steps {
		out, old := st.out.block, st.overwrites(i)
		if old != nil {
			out.at, live[find(old)], ends[out.last] = old.at, out, append(ends[out.last], out)
		} else if err := insert(out); err != nil {
			return err
		}
		for _, b := range ends[i] {
			if k := find(b); b != old {
				live = slices.Delete(live, k, k+1)
			}
		}
	}
	return nil
}

// overwrites returns the block of an input that step number i may use for its result.
func (st *step) overwrites(i int) *block {
	var candidates []slot
	switch st.op.(type) {
	case *filter, *prepared, *chain:
		_, own := filterOf(st.op)
		own = max(own, 1)
		if addend := st.in[own:]; len(addend) > 0 && !slices.ContainsFunc(st.in[:own], func(x slot) bool { return x.block == addend[0].block }) {
			candidates = addend
		}
	case graph.BatchNorm, graph.Normalize:
		candidates = st.in[:1]
	default:
		if st.inPlace {
			candidates = st.in
		}
	}
	for _, c := range candidates {
		// A view of another type would be read in another order than it is written.
		clash := func(x slot) bool {
			return x.block == c.block && (x.Layout != st.out.Layout || !slices.Equal(x.Shape, st.out.Shape))
		}
		if c.block != nil && c.block.last == i && c.whole() && !slices.ContainsFunc(st.in, clash) {
			return c.block
		}
	}
	return nil
}
