package train

import (
	"slices"

	"github.com/quern/quern/data"
	"github.com/quern/quern/tensor"
)

// transform gives the Transform a contiguous X, whose Data is the live one. Images then go back
// to the loader's channels-last memory, as the layout decides the order of a network's sums.
func (r *run) transform(epoch int, batch data.Batch) {
	if r.Transform == nil || batch.X == nil {
		return
	}
	if x := batch.X; !x.IsContiguous() {
		r.plain = slices.Grow(r.plain[:0], x.Len())[:x.Len()]
		batch.X = tensor.From(r.plain, x.Shape()...)
		batch.X.CopyFrom(x)
		defer x.CopyFrom(batch.X)
	}
	r.Transform(epoch, batch)
}
