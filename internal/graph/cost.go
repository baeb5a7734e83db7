package graph

import (
	"github.com/quern/quern/internal/kernel"
	"github.com/quern/quern/internal/strided"
)

// Cost returns what op's Forward takes on types that Bind has accepted. An operation
// needs a case here only if it takes more than a pass over its operands, or scratch
// memory that grows with them. One that is not registered may have a Cost method.
func Cost(op Op, in []Type, out Type) kernel.Cost {
	c := extraCost(op, in, out)
	c.Work += kernel.MoveWork * float64(out.Len())
	for _, t := range in {
		c.Work += kernel.MoveWork * float64(t.Len())
	}
	return c
}

func extraCost(op Op, in []Type, out Type) kernel.Cost {
	x, size := in[0].Shape, float64(out.Len())
	// rows is the cost of an operation that takes n elements at a time, with a few temporaries.
	rows := func(n, temporaries int) kernel.Cost {
		return kernel.Cost{Work: 2 * kernel.CallWork * size / float64(n), Private: float64(temporaries) * float64(n)}
	}
	switch op := op.(type) {
	case interface{ Cost(x []int) kernel.Cost }:
		return op.Cost(x)
	case Conv:
		return op.Geometry(x, in[1].Shape).Cost(x[0])
	case Pool:
		return op.geometry(x).Cost(x[0], op.Max)
	case AdaptivePool:
		reads := float64(x[0]) * float64(x[2]+op.Size[0]) * float64(x[3]+op.Size[1])
		return kernel.Cost{Work: reads * float64(x[1]+kernel.CallWork), Private: float64(x[1])}
	case Linear:
		w := in[1].Shape
		return kernel.GemmCost(in[0].Len()/w[1], w[0], w[1], true)
	case MatMul:
		m, n, k := x[len(x)-2], out.Shape[len(out.Shape)-1], x[len(x)-1]
		each, tall := kernel.GemmCost(m, n, k, false), kernel.GemmCost(out.Len()/n, n, k, false)
		return kernel.Cost{
			Work:   each.Work * size / float64(m*n),
			Shared: max(each.Shared, tall.Shared), Private: max(each.Private, tall.Private),
		}
	case BatchNorm, Normalize:
		return kernel.Cost{Shared: 3 * float64(x[1])}
	case InstanceNorm:
		image := out.Len() / x[0]
		return rows(image, 0).Plus(kernel.Cost{Shared: 9*float64(x[1]) + float64(image)/32, Private: 2 * float64(x[1])})
	case UnitLength:
		return kernel.Cost{Work: kernel.CallWork / 8 * size / float64(x[1]), Private: 2 * float64(x[1])}
	case LayerNorm:
		return rows(in[1].Len(), 1)
	case Softmax:
		return rows(x[strided.Wrap(op.Axis, len(x))], 3)
	case LRN:
		return kernel.Cost{Work: 8 * size * float64(min(op.Size, x[1])), Private: 6 * float64(x[1])}
	case Reduce:
		return kernel.Cost{Work: kernel.CallWork * size, Shared: float64(in[0].Len()) / 16, Private: size}
	case Gather:
		return kernel.Cost{Work: kernel.CallWork / 8 * size / float64(out.Strides()[strided.Wrap(op.Axis, len(x))])}
	case Binary:
		if op == Pow {
			return kernel.Cost{Work: kernel.CallWork * size}
		}
	}
	return kernel.Cost{}
}
