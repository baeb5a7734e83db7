package simd

import "math"

// tiny is the magnitude below which optimiser state becomes zero. It is far too
// small to move a weight, and leaves room above the slow denormal range.
const tiny = 1e-30

// Momentum is one step of SGD with velocity v. With d = g + decay*w,
//
//	v = momentum*v + d
//	w -= rateV*v + rateD*d
func Momentum(w, g, v []float32, decay, momentum, rateV, rateD float32) {
	if with(decay, momentum, rateV, rateD, tiny).stream(kMomentum, w, g, v) {
		return
	}
	for i := range w {
		d := g[i] + decay*w[i]
		v[i] = flush(momentum*v[i]+d, tiny)
		w[i] -= rateV*v[i] + rateD*d
	}
}

// AdamRates are the constants of one Adam step, bias corrections included.
type AdamRates struct {
	Decay, Shrink float32 // of the gradient by the weight; of the weight itself
	Gain1, Gain2  float32 // 1-β₁, 1-β₂
	Rate, Eps     float32
}

// Adam is one step with moments m and v. With d = g + Decay*w,
//
//	m += Gain1 * (d - m)
//	v += Gain2 * (d² - v)
//	w -= Shrink*w + Rate*m/(√v + Eps)
func Adam(w, g, m, v []float32, k AdamRates) {
	if with(k.Decay, k.Shrink, k.Gain1, k.Gain2, k.Rate, k.Eps, tiny).stream(kAdam, w, g, m, v) {
		return
	}
	for i := range w {
		d := g[i] + k.Decay*w[i]
		m[i] = flush(m[i]+k.Gain1*(d-m[i]), tiny)
		v[i] = flush(v[i]+k.Gain2*(d*d-v[i]), tiny)
		w[i] -= k.Shrink*w[i] + k.Rate*m[i]/(float32(math.Sqrt(float64(v[i])))+k.Eps)
	}
}
