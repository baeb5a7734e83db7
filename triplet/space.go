package triplet

import (
	"cmp"
	"slices"

	"github.com/quern/quern/blas"
	"github.com/quern/quern/tensor"

	gonum "gonum.org/v1/gonum/blas"
)

// A space is a matrix whose rows are compared with queries by matrix products, as
// |q-v|² = |q|² - 2q·v + |v|².
type space struct {
	vectors *tensor.Tensor
	// Rows are centred first, or an offset that they share would drown their differences.
	mean, centred *tensor.Tensor
	squares       []float32
}

func newSpace(vectors *tensor.Tensor) space {
	mean := vectors.Mean(0)
	centred := vectors.Sub(mean).Contiguous()
	return space{vectors, mean, centred, centred.Mul(centred).Sum(1).Data()}
}

// scan calls visit for each query with its squared distances to all rows. They lack
// the query's own term, which changes no order.
func (s space) scan(queries *tensor.Tensor, visit func(query int, distances []float32)) {
	n, width := s.vectors.Dim(0), s.vectors.Dim(1)
	const block = 96 // queries at a time: enough to reuse each row, and little memory
	buffer := make([]float32, min(block, queries.Dim(0))*n)
	for first := 0; first < queries.Dim(0); first += block {
		q := queries.Slice(0, first, min(first+block, queries.Dim(0))).Sub(s.mean).Contiguous()
		for i := range q.Dim(0) {
			copy(buffer[i*n:], s.squares)
		}
		blas.Implementation{}.Sgemm(gonum.NoTrans, gonum.Trans, q.Dim(0), n, width,
			-2, q.Data(), width, s.centred.Data(), width, 1, buffer, n)
		for i := range q.Dim(0) {
			visit(first+i, buffer[i*n:][:n])
		}
	}
}

// least keeps the k rows of least value, of those offered in rising order of row. Ties
// go to the first. Candidates gather until there are twice as many as needed, so one
// comparison turns most rows away whether k is 1 or thousands.
type least struct {
	k     int
	kept  []candidate
	full  bool
	worst float32
}

type candidate struct {
	row   int
	value float32
}

func (l *least) offer(row int, value float32) {
	if !l.full || value < l.worst {
		l.keep(row, value)
	}
}

func (l *least) keep(row int, value float32) {
	if l.kept = append(l.kept, candidate{row, value}); len(l.kept)/2 >= l.k {
		l.trim()
		l.full, l.worst = true, l.kept[l.k-1].value
	}
}

func (l *least) trim() {
	slices.SortFunc(l.kept, func(a, b candidate) int { return cmp.Or(cmp.Compare(a.value, b.value), a.row-b.row) })
	l.kept = l.kept[:min(l.k, len(l.kept))]
}

// rows returns the rows that were kept, least first.
func (l *least) rows() []int {
	l.trim()
	rows := make([]int, len(l.kept))
	for i, c := range l.kept {
		rows[i] = c.row
	}
	return rows
}
