package graph

import (
	"fmt"

	"github.com/quern/quern/internal/metal/kernel"
)

// An Epilogue is what a fused operation does to its result while storing it.
// It serves the tape, and cannot be saved: the planner does its own fusing.
type Epilogue struct {
	Add   bool // add the last input, which has the result's shape
	Clamp kernel.Clamp
}

func (e Epilogue) fused() bool { return e != Epilogue{} }

// own returns how many of n inputs belong to the operation itself.
func (e Epilogue) own(n int) int {
	if e.Add {
		return n - 1
	}
	return n
}

// shape extends the operation's own shape rule to the addend.
func (e Epilogue) shape(rule func([]Shape) (Shape, error), in []Shape) (Shape, error) {
	shape, err := rule(in[:e.own(len(in))])
	if add := in[len(in)-1]; err == nil && e.Add && add.Differs(shape) {
		err = fmt.Errorf("cannot add shape %v to the result %v", add, shape)
	}
	return shape, err
}

// layouts is the Layouts of a fused operation on images.
func (e Epilogue) layouts(want []Layout) Layout {
	want[0] = ChannelsLast
	if e.Add {
		want[len(want)-1] = ChannelsLast
	}
	return ChannelsLast
}

func (e Epilogue) addend(in []Operand) []float32 {
	if e.Add {
		return in[len(in)-1].Data
	}
	return nil
}

// forKernel serves an operation whose own inputs are x, a weight and perhaps a bias.
func (e Epilogue) forKernel(in []Operand) kernel.Epilogue {
	ep := kernel.Epilogue{Add: e.addend(in), Clamp: e.Clamp}
	if e.own(len(in)) == 3 {
		ep.Bias = in[2].Data
	}
	return ep
}

// backward carries DOut back through forKernel's epilogue, and gives the bias and
// the addend their gradients.
func (e Epilogue) backward(g *Grad) {
	if e.own(len(g.In)) == 3 && g.Needs(2) {
		kernel.BiasGrad(g.R, e.Clamp, g.Out.Data, g.DOut.Data, g.Write(2).Data)
	} else if e.Clamp.On {
		kernel.BiasGrad(g.R, e.Clamp, g.Out.Data, g.DOut.Data, g.Temp(g.In[1].Shape[0]))
	}
	if e.Add {
		g.Hand(len(g.In) - 1)
	}
}

// checkBias reports a third input that is not one number for each row of the weight.
func checkBias(in []Shape) error {
	if w := in[1]; len(in) == 3 && in[2].Differs(w[:1]) {
		return fmt.Errorf("bias %v does not fit weight %v", in[2], w)
	}
	return nil
}
