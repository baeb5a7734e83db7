package graph

import "github.com/quern/quern/internal/kernel"

// A coster tells what its Forward takes beyond one pass over its operands. The limits
// on a model rest on that, so no operation can be registered without it.
type coster interface {
	cost(in []Type, out Type) kernel.Cost
}

// Cost returns what op's Forward takes on types that Bind has accepted. An operation
// of another package may have a Cost method, which gets its first input's shape.
func Cost(op Op, in []Type, out Type) (c kernel.Cost) {
	switch op := op.(type) {
	case interface{ Cost(x []int) kernel.Cost }:
		c = op.Cost(in[0].Shape)
	case coster:
		c = op.cost(in, out)
	}
	c.Work += kernel.MoveWork * float64(out.Len())
	for _, t := range in {
		c.Work += kernel.MoveWork * float64(t.Len())
	}
	return c
}

// onePass is embedded by operations that take one pass over their operands, and no
// scratch memory that grows with them.
type onePass struct{}

func (onePass) cost([]Type, Type) kernel.Cost { return kernel.Cost{} }

// byRows is the cost of making out n elements at a time, with a few temporaries.
func byRows(out Type, n, temporaries int) kernel.Cost {
	return kernel.Cost{Work: 2 * kernel.CallWork * float64(out.Len()) / float64(n), Private: float64(temporaries) * float64(n)}
}
