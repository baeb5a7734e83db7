package autograd

import (
	"fmt"
	"math"
)

// Dropout zeroes each element with probability p, and scales the rest so as to
// keep the mean. It is for training, and draws from the tape's generator.
func Dropout(x Value, p float64) Value {
	if !(p >= 0 && p <= 1) {
		panic(fmt.Sprintf("autograd: dropout: probability %g is outside [0, 1]", p))
	}
	if p == 0 {
		return x
	}
	typ, t := x.node().value.Type(), x.tape
	t.tracer.refuse("it applies dropout outside training")
	mask, data := t.blank(typ)
	// Each half of a draw decides one element, without a branch to mispredict.
	factor, threshold := [2]float32{float32(1 / (1 - p)), 0}, uint64(p*(1<<32))
	var bits uint64
	for i := range data {
		if bits >>= 32; i%2 == 0 {
			bits = t.random.Uint64()
		}
		data[i] = factor[(bits&math.MaxUint32-threshold)>>63]
	}
	return x.Mul(mask)
}
