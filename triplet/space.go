package triplet

import (
	gonum "gonum.org/v1/gonum/blas"

	"github.com/quern/quern/blas"
	"github.com/quern/quern/tensor"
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
