package kernel

import (
	"math"
	"slices"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A Stack has matrices in its last two axes, with any strides. It broadcasts as in NumPy.
type Stack struct {
	Data           []float32
	Shape, Strides []int
}

// stride returns that of the axis which is so many from the end.
func (s Stack) stride(back int) int {
	if i := len(s.Shape) - back; i >= 0 && s.Shape[i] > 1 {
		return s.Strides[i]
	}
	return 0
}

// matrix returns the ith of s, broadcast to a stack with those leading sizes.
func (s Stack) matrix(i int, leading []int) Matrix {
	at := 0
	for axis, n := range slices.Backward(leading) {
		at, i = at+i%n*s.stride(len(leading)-axis+2), i/n
	}
	return Matrix{s.Data[at:], s.stride(2), s.stride(1)}
}

// MaxBiases is the most that an Attention adds to its scores.
const MaxBiases = 3

// An Attention is softmax(Scale·Q·Kᵀ + Biases)·V for each head, which is a matrix of the stacks. It
// takes a block of queries at a time, so their scores stay in cache and are never all held.
type Attention struct {
	Q, K, V Stack            // with the same leading sizes
	Biases  [MaxBiases]Stack // those with no Data are absent
	Scale   float32
	ZeroNaN bool // a query whose softmax is NaN gets weights of 0
	// TokensFirst has the result stored with its last leading axis inside the queries'.
	TokensFirst bool
	Precision   Precision
}

// queryBlock is about how many queries are taken at a time.
const queryBlock = 4 * tileRows

// attending is an Attention under way. A task is some blocks of one head.
type attending struct {
	Attention
	leading                            []int
	heads, queries, keys, width, depth int // width is of Q and K, and depth of V
	stride                             int // of the scores
	blocks, parts                      int // of each head
	y                                  []float32
}

func (a Attention) attending(y []float32) attending {
	last := len(a.Q.Shape) - 1
	j := attending{
		Attention: a, leading: a.Q.Shape[:last-1], heads: 1, y: y,
		queries: a.Q.Shape[last-1], keys: a.K.Shape[last-1], width: a.Q.Shape[last], depth: a.V.Shape[last],
	}
	for _, n := range j.leading {
		j.heads *= n
	}
	j.blocks, j.stride = ints.CeilDiv(j.queries, queryBlock), simd.Padded(j.keys)|line // see line
	j.parts = ints.CeilDiv(j.blocks, 16)                                               // enough to repay packing K and V
	return j
}

// Run overwrites y, which is dense, with the result.
func (a Attention) Run(r *parallel.Runner, y []float32) {
	j := a.attending(y)
	// Each task packs its head's K and V.
	block, packing := times(min(j.queries, queryBlock), j.keys, j.width+j.depth+2*MoveWork), times(MoveWork, j.keys, j.width+j.depth)
	j.parts = work{rows: j.blocks, cols: 1, copies: j.heads, parts: j.parts, each: block, col: packing}.divide(r.Threads()).parts
	parallel.For(r, j.heads*j.parts, j)
}

// Cost is that of Run. It needs only the shapes.
func (a Attention) Cost() Cost {
	j := a.attending(nil)
	keys, depth := j.keys+2*vector, j.depth+vector
	packed, scores := times(keys, j.width+depth), times(j.queries, keys)
	each := scores*float64(j.width+depth+(2+MaxBiases)*MoveWork) + MoveWork*packed*float64(j.parts) + times(4, CallWork, j.blocks)
	return Cost{Work: each * float64(j.heads), Private: packed + times(2, min(j.queries, queryBlock+tileRows)+packWidth, keys+j.width)}
}

// result returns a head's part of memory that is laid out as the result is.
func (j *attending) result(y []float32, head int) Matrix {
	side := 1 // heads that lie side by side
	if j.TokensFirst {
		side = j.leading[len(j.leading)-1]
	}
	return Matrix{y[(head/side*j.queries*side+head%side)*j.depth:], side * j.depth, 1}
}

func (j *attending) Do(task int, s *parallel.Scratch) {
	head := task / j.parts
	precision := j.Precision
	if !j.Q.matrix(head, j.leading).dense() {
		precision = Float32
	}
	keys := panelsIn(precision, s, j.K.matrix(head, j.leading).transposed(), j.width, j.keys, j.queries)
	values := panelsIn(precision, s, j.V.matrix(head, j.leading), j.keys, j.depth, j.queries)
	for block, end := span(task%j.parts, j.parts, j.blocks); block < end; block++ {
		mark := s.Mark()
		lo, hi := spanOf(block, j.blocks, j.queries, tileRows)
		values.multiply(s, j.result(j.y, head).from(lo, 0), j.weights(s, keys, head, lo, hi), hi-lo, 1, false)
		s.Release(mark)
	}
}

// weights returns the softmax for the queries [lo, hi) of a head.
func (j *attending) weights(s *parallel.Scratch, keys panels, head, lo, hi int) Matrix {
	rows, biased := hi-lo, false
	p := Matrix{s.Floats(rows * j.stride), j.stride, 1}
	for _, b := range j.Biases {
		if b.Data == nil {
			continue
		}
		bias := b.matrix(head, j.leading).from(lo, 0)
		if !biased {
			bias.copyTo(p.Data, j.stride, rows, j.keys)
			biased = true
			continue
		}
		mark := s.Mark()
		more := s.Floats(len(p.Data))
		bias.copyTo(more, j.stride, rows, j.keys)
		simd.Add(p.Data, p.Data, more)
		s.Release(mark)
	}
	keys.multiply(s, p, j.Q.matrix(head, j.leading).from(lo, 0), rows, j.Scale, biased)
	simd.Grid{Rows: rows, Cols: j.keys, Stride: j.stride}.Softmax(p.Data, p.Data, true)
	for i := 0; j.ZeroNaN && i < rows; i++ {
		if row := p.Data[i*j.stride:][:j.keys]; math.IsNaN(float64(row[0])) { // then so is the rest
			clear(row)
		}
	}
	return p
}

// panels are the right operand of several products, packed once.
type panels struct {
	data       []float32
	rows, cols int
	narrow     bool // in 16 bits
}

func newPanels(s *parallel.Scratch, b Matrix, rows, cols int) panels {
	p := panels{data: s.Floats(rows * simd.Padded(cols)), rows: rows, cols: cols}
	pack(p.data, b, rows, cols)
	return p
}

// panelsIn is newPanels in a precision, for left operands that are dense and have so many rows in all.
func panelsIn(precision Precision, s *parallel.Scratch, b Matrix, rows, cols, leftRows int) panels {
	const longest = 1 << 14 // a narrow sum takes one call
	if !precision.narrows(leftRows, cols, rows) || !b.dense() || rows > longest {
		return newPanels(s, b, rows, cols)
	}
	p := panels{s.Floats(narrowRows(rows) * simd.Padded(cols)), rows, cols, true}
	for j := 0; j < cols; j += simd.Panel() {
		narrowPanel(s, p.data[j*narrowRows(rows):], b.from(0, j), rows, min(simd.Panel(), cols-j), nil)
	}
	return p
}

// multiply sets so many rows of c, which are dense, to alpha·a·b, or adds that to them.
func (b panels) multiply(s *parallel.Scratch, c, a Matrix, rows int, alpha float32, add bool) {
	p := simd.Product{M: rows, N: b.cols, Alpha: alpha, LDA: a.RowStride, StepA: a.ColStride, B: b.data, PanelRows: b.rows, C: c.Data, LDC: c.RowStride}
	if add {
		p.Add = c.Data
	}
	if b.narrow {
		defer s.Release(s.Mark())
		p.PanelRows = narrowRows(b.rows)
		narrowLeft(s, &p, a, b.rows, nil)
		p.Run()
		return
	}
	for depth := passDepth(b.rows, simd.GemmDepth()); p.FirstRow < b.rows; p.FirstRow += depth {
		p.K, p.A = min(depth, b.rows-p.FirstRow), a.from(0, p.FirstRow).Data
		p.Run()
		p.Add = c.Data
	}
}
