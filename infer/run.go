package infer

import (
	"context"
	"fmt"

	"github.com/quern/quern/internal/strided"
	"github.com/quern/quern/tensor"
)

// Run computes the model's outputs, with no preprocessing. Inputs may be any
// views, and the batch may have any size. Between layers it checks ctx, and
// returns its error once it is done.
//
// The same inputs give the same bits, whatever else is running and on any number
// of threads. A sample's last bits may depend on the size of its batch.
func (m *Model) Run(ctx context.Context, inputs ...*tensor.Tensor) (_ []*tensor.Tensor, err error) {
	defer catch(&err)
	shapes, err := m.executor.OutputShapes(inputs)
	if err != nil {
		return nil, err
	}
	limit := max(m.limits.Workspace, defaultWorkspace)
	room := limit / 4
	for _, shape := range shapes {
		if strided.Check(shape, room) != nil {
			return nil, fmt.Errorf("results of shapes %v need more than %d bytes: use smaller batches, or RunInto", shapes, limit)
		}
		room -= strided.Len(shape)
	}
	outputs := make([]*tensor.Tensor, len(shapes))
	for i, shape := range shapes {
		outputs[i] = tensor.New(shape...)
	}
	if err := m.RunInto(ctx, outputs, inputs); err != nil {
		return nil, err
	}
	return outputs, nil
}

// RunInto is [Model.Run] into the caller's tensors, which must have the outputs'
// shapes and share no memory with the inputs. Once the model has seen a batch
// size, it allocates nothing. After an error the outputs hold nothing of use.
func (m *Model) RunInto(ctx context.Context, outputs, inputs []*tensor.Tensor) (err error) {
	defer catch(&err)
	return m.executor.Run(ctx, outputs, inputs)
}
