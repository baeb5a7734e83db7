package search

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/quern/quern/internal/gradients/nearest"
	"github.com/quern/quern/internal/metal/parallel"
)

// A Match is a vector that a search found.
type Match struct {
	ID       string  `json:"id"`
	Distance float64 `json:"distance"`
}

// Search returns the k vectors nearest to query, or all if there are fewer. They
// are ordered by distance, and then by id. The result is what comparing each one
// in float64 would give, so an identical vector is at distance 0, and neither the
// CPU, the number of threads nor the order of adding has any effect.
func (x *Index) Search(ctx context.Context, query []float32, k int) ([]Match, error) {
	if k < 1 {
		return nil, fmt.Errorf("k is %d, and must be positive", k)
	}
	if query = x.pooled(query, 1); len(query) != x.Width() {
		return nil, fmt.Errorf("the query has %d values, and the index has width %d", len(query), x.Width())
	}
	if err := x.metric.check(query); err != nil {
		return nil, fmt.Errorf("the query %w", err)
	}
	query = x.metric.stored(make([]float32, len(query)), query)

	x.mu.RLock()
	defer x.mu.RUnlock()
	best := newRanking(min(k, len(x.ids)))
	r := parallel.Get()
	defer parallel.Put(r)
	parallel.For(r, x.vectors.sieve.Blocks(len(x.ids)), scan{ctx, x, query, x.vectors.sieve.Query(query), best})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	best.prune()
	return best.matches, nil
}

// A scan offers a ranking the vectors that their copies do not rule out.
type scan struct {
	ctx     context.Context
	x       *Index
	query   []float32
	rounded nearest.Query
	best    *ranking
}

// Do scans a block.
func (s *scan) Do(block int, scratch *parallel.Scratch) {
	if s.ctx.Err() != nil {
		return
	}
	x := s.x
	floats := screen{store: &x.vectors, n: len(x.ids), query: s.query, scratch: scratch}
	squared := x.metric.squared(s.best.reach())
	reach := math.Sqrt(squared)
	x.vectors.sieve.Scan(scratch, block, len(x.ids), &s.rounded, reach, func(i int) float64 {
		if !floats.beyond(i, squared) {
			s.best.offer(Match{x.ids[i], x.metric.distance(x.vectors.squaredDistance(i, s.query))})
			squared = x.metric.squared(s.best.reach())
			reach = math.Sqrt(squared)
		}
		return reach
	})
}

// A ranking keeps the best k of the matches that threads offer it.
type ranking struct {
	k       int
	kth     atomic.Uint64 // the bits of reach
	mu      sync.Mutex
	matches []Match
}

func newRanking(k int) *ranking {
	r := &ranking{k: k, matches: make([]Match, 0, 2*k)}
	r.kth.Store(math.Float64bits(math.Inf(1)))
	return r
}

// reach returns a distance that none of the best k exceeds.
func (r *ranking) reach() float64 { return math.Float64frombits(r.kth.Load()) }

func (r *ranking) offer(m Match) {
	if m.Distance > r.reach() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.matches = append(r.matches, m); len(r.matches) == 2*r.k {
		r.prune()
		r.kth.Store(math.Float64bits(r.matches[r.k-1].Distance))
	}
}

// prune sorts the matches, of which there are at least k, and drops the rest.
func (r *ranking) prune() {
	slices.SortFunc(r.matches, func(a, b Match) int {
		if c := cmp.Compare(a.Distance, b.Distance); c != 0 {
			return c
		}
		return strings.Compare(a.ID, b.ID)
	})
	r.matches = r.matches[:r.k]
}
