package infer

import (
	"context"

	"github.com/quern/quern/internal/files/limit"
	"github.com/quern/quern/internal/work/frozen"
	"github.com/quern/quern/internal/work/plan"
	"github.com/quern/quern/tensor"
)

// Run computes the model's outputs, with no preprocessing. Inputs may be any views, and must not
// change until it returns. The batch may have any size, unless an imported file fixes it: see [Model.AnyBatch].
// So may the height and width, if the model [Model.TakesAnySize]. Integers are given and
// returned as floats, and one of 2²⁴ or more is an error. Run checks ctx between layers and
// within long ones, and returns its error once it is done.
//
// The same inputs give the same bits, whatever else is running and on any number
// of threads. A sample's last bits may depend on the size of its batch.
func (m *Model) Run(ctx context.Context, inputs ...*tensor.Tensor) (_ []*tensor.Tensor, err error) {
	defer frozen.Recover(&err)
	sizes, err := m.executor.SizesOf(inputs)
	if err != nil {
		return nil, err
	}
	return m.run(ctx, sizes, inputs...)
}

func (m *Model) run(ctx context.Context, sizes plan.Sizes, inputs ...*tensor.Tensor) ([]*tensor.Tensor, error) {
	shapes, err := m.resultShapes(sizes, 0)
	if err != nil {
		return nil, err
	}
	outputs := make([]*tensor.Tensor, len(shapes))
	for i, shape := range shapes {
		outputs[i] = tensor.New(shape...)
	}
	if err := m.runInto(ctx, sizes, outputs, inputs); err != nil {
		return nil, err
	}
	return outputs, nil
}

// RunInto is [Model.Run] into the caller's tensors, which must have the outputs'
// shapes and share no memory with the inputs. Once the model has seen the inputs'
// sizes, it allocates nothing. After an error the outputs hold nothing of use.
func (m *Model) RunInto(ctx context.Context, outputs, inputs []*tensor.Tensor) (err error) {
	defer frozen.Recover(&err)
	sizes, err := m.executor.SizesOf(inputs)
	if err != nil {
		return err
	}
	return m.runInto(ctx, sizes, outputs, inputs)
}

func (m *Model) runInto(ctx context.Context, sizes plan.Sizes, outputs, inputs []*tensor.Tensor) error {
	defer limit.Begin(ctx, limit.Computing).End()
	return m.executor.Run(ctx, sizes, outputs, inputs)
}
