package nearest

import (
	"cmp"
	"math"
	"slices"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A Sieve holds 8-bit copies of numbered vectors. It reads a quarter of their memory to rule
// out most of those that are beyond some reach of a query, and never one that is within it.
//
// Rounding moves a vector x to its copy x̃, and the query q to q̃. By the triangle inequality,
// x is within reach only if |q̃-x̃| ≤ r + e, where e = |x-x̃| and r = reach + |q-q̃|. That is
//
//	q̃·x̃ - |x̃|²/2 + e²/2 + r·e ≥ (|q̃|² - r²)/2
//
// The left side is found in float32, to within slack·(|x̃|² + |q̃|²), which both sides allow for.
// Vectors have at most 65,536 values, so that sums fit 32 bits, and lengths of at most 10¹⁸.
type Sieve struct {
	// Origin is where vectors are measured from: the nearer they are to it, the finer their
	// copies. After a change, every vector must be set again.
	Origin []float32

	words, columns int // of a vector; of a block
	slack          float64
	blocks         []block
	rounder        rounder
}

// A block is the right operand of a product of bytes, with a column for each vector.
type block struct {
	panels       []float32
	scale, shift []float32 // which make a column's sum q̃·x̃, in the query's steps
	bias, moved  []float32 // the terms in x alone, and e
}

// A query has seven bits, so that no CPU's sum of two products saturates.
const (
	vectorLevels = 127
	queryLevels  = 63
)

// NewSieve returns an empty sieve for vectors of a width.
func NewSieve(width int) Sieve {
	// A block has about 256 KiB, or less if its scores would crowd the first-level cache.
	const panel = 64 // whole panels on every tier
	words := (width + 3) / 4
	return Sieve{
		Origin: make([]float32, width), words: words, columns: panel * min(1<<16/panel/words+1, 16),
		slack: float64(width+16) * 0x1p-23,
	}
}

// Set copies vector i, which is at most one beyond the last.
func (s *Sieve) Set(i int, v []float32) {
	if len(s.blocks) == 0 {
		s.rounder = newRounder(len(v))
	}
	if i == len(s.blocks)*s.columns {
		all := parallel.Alloc((s.words + 4) * s.columns)
		row := func(i int) []float32 { return all[(s.words+i)*s.columns:][:s.columns] }
		s.blocks = append(s.blocks, block{all[:s.words*s.columns], row(0), row(1), row(2), row(3)})
	}
	b, j, x := s.blocks[i/s.columns], i%s.columns, s.rounder.round(v, s.Origin, vectorLevels)
	panel := cmp.Or(s.stride(), simd.Panel())
	column := b.panels[(j-j%panel)*s.words+j%panel:]
	for k, word := range s.rounder.words {
		column[k*panel] = math.Float32frombits(math.Float32bits(word) ^ 0x80808080) // signed
	}
	b.scale[j], b.shift[j] = float32(x.step), float32(x.step*x.sum*float64(simd.Centre()-queryLevels-1))
	b.bias[j], b.moved[j] = float32((s.slack-0.5)*x.length+x.moved*x.moved/2), float32(x.moved)
}

// stride returns the LDB of a block. Narrow vectors lie in whole rows: their panels would
// be runs too short for memory to prefetch.
func (s *Sieve) stride() int {
	if s.words <= 16 {
		return s.columns
	}
	return 0
}

// Trim frees the blocks that the first n vectors do not need.
func (s *Sieve) Trim(n int) { s.blocks = slices.Delete(s.blocks, s.Blocks(n), len(s.blocks)) }

// Blocks returns the number of parts in which n vectors are scanned.
func (s *Sieve) Blocks(n int) int { return ints.CeilDiv(n, s.columns) }

// A Query is a vector that is ready to be compared with a sieve's.
type Query struct {
	rounded
	words []float32
}

// Query prepares q. It lasts until the Origin changes.
func (s *Sieve) Query(q []float32) Query {
	r := newRounder(len(q))
	return Query{r.round(q, s.Origin, queryLevels), r.words}
}

// Scan visits those of a block's vectors, among the first n of all, that may be within a distance
// of q. A visit returns that reach anew, which may only shrink.
func (s *Sieve) Scan(scratch *parallel.Scratch, block, n int, q *Query, reach float64, visit func(i int) float64) {
	b, first := s.blocks[block], block*s.columns
	n = min(n-first, s.columns)
	scores, bounds := scratch.Floats(s.columns), scratch.Floats(n)
	product := simd.Product{
		M: 1, N: ints.CeilDiv(n, simd.Panel()) * simd.Panel(), K: s.words, Format: simd.Int8,
		A: q.words, StepA: 1, B: b.panels, LDB: s.stride(), PanelRows: s.words, C: scores,
		Requantize: simd.Requantize{Scale: b.scale, Shift: b.shift},
	}
	product.Run()
	scores = scores[:n]
	simd.Affine(scores, scores, float32(q.step), 0)
	simd.Add(scores, scores, b.bias[:n])

	r, floor := s.floor(q, reach)
	copy(bounds, scores)
	simd.Axpy(float32(r), b.moved[:n], bounds)
	if float64(simd.MaxOf(bounds)) < floor {
		return // as nearly every block does
	}
	for j, score := range scores {
		if float64(score)+r*float64(b.moved[j]) >= floor {
			if nearer := visit(first + j); nearer < reach {
				reach = nearer
				r, floor = s.floor(q, reach)
			}
		}
	}
}

// floor returns r and the right side of the inequality.
func (s *Sieve) floor(q *Query, reach float64) (r, floor float64) {
	const farthest = 1e19 // finite, so that r·e is a number
	r = min(reach*(1+0x1p-20), farthest) + q.moved
	return r, (0.5-s.slack)*q.length - r*r/2 - least*least
}

// least is the size below which values share one step. Its square is more than a score loses to underflow.
const least = 0x1p-60

// rounded describes a copy, which is whole numbers of a step.
type rounded struct {
	step, sum float64 // the sum of those numbers
	length    float64 // squared
	moved     float64 // at least its distance from the original
}

// A rounder is the memory in which a copy is made.
type rounder struct{ steps, whole, words []float32 }

func newRounder(width int) rounder {
	return rounder{make([]float32, width), make([]float32, width), make([]float32, (width+3)/4)}
}

// round copies v-origin with so many levels on each side of zero, as bytes in which zero is levels+1.
func (r rounder) round(v, origin []float32, levels float32) rounded {
	simd.Sub(r.steps, v, origin)
	simd.Abs(r.whole, r.steps)
	scale := levels / max(simd.MaxOf(r.whole), least)
	simd.Affine(r.steps, r.steps, scale, 0)
	simd.RoundEven(r.whole, r.steps)
	bytes := simd.Bytes[uint8](r.words)
	simd.Quantize(bytes[:len(v)], r.whole, 1, levels+1)
	for i := len(v); i < len(bytes); i++ { // the rest of the last word must add nothing to a sum
		bytes[i] = uint8(levels + 1)
	}
	simd.Sub(r.steps, r.steps, r.whole)

	step, length, rest := float64(1/scale), float64(simd.Dot(r.whole, r.whole)), float64(simd.Dot(r.steps, r.steps))
	// The margins are for float32: in the sum of the rest and its uses, and in the values before they were rounded.
	moved := 1.01*math.Sqrt(rest) + 0x1p-21*math.Sqrt(length)
	return rounded{step, float64(simd.Sum(r.whole)), step * step * length, step * moved}
}
