package infer

import (
	"context"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/tensor"
)

// Run computes the model's outputs, with no preprocessing. Inputs may be any
// views, and the batch may have any size. It checks ctx between layers and
// within long ones, and returns its error once it is done.
//
// The same inputs give the same bits, whatever else is running and on any number
// of threads. A sample's last bits may depend on the size of its batch.
func (m *Model) Run(ctx context.Context, inputs ...*tensor.Tensor) (_ []*tensor.Tensor, err error) {
	defer frozen.Recover(&err)
	batch, err := m.executor.BatchOf(inputs)
	if err != nil {
		return nil, err
	}
	shapes, err := m.resultShapes(batch, 0)
	if err != nil {
		return nil, err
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
	defer frozen.Recover(&err)
	return m.executor.Run(ctx, outputs, inputs)
}
