package bench

import (
	"slices"
	"testing"

	gonum "gonum.org/v1/gonum/blas"
	gonumimpl "gonum.org/v1/gonum/blas/gonum"

	"github.com/quern/quern/blas"
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/internal/simd/simdtest"
)

// BenchmarkKernel times one member of each family on every tier, and gonum where it has one.
func BenchmarkKernel(b *testing.B) {
	for _, routine := range routines {
		onTiers(b, routine.name, func(b *testing.B) work { return routine.setUp(b, blas.Implementation{}) })
		measure(b, "op="+routine.name+"/impl=gonum", func(b *testing.B) work { return routine.setUp(b, gonumimpl.Implementation{}) })
	}
	for _, k := range kernels {
		onTiers(b, k.name, func(*testing.B) work { return k.setUp(new(parallel.Runner)) })
	}
}

func onTiers(b *testing.B, op string, setUp func(*testing.B) work) {
	for _, tier := range simdtest.Tiers() {
		simdtest.On(b, tier, func() { measure(b, "op="+op+"/impl="+tier, setUp) })
	}
}

// vector is a length at which a kernel's operands stay in the first cache.
const vector = 1 << 10

var routines = []struct {
	name  string
	setUp func(*testing.B, gonum.Float32) work
}{
	{"Gemm", func(b *testing.B, impl gonum.Float32) work {
		p := newProduct(b, "NN/512x512x512")
		return work{do: func() { p.run(impl) }, flops: p.flops()}
	}},
	{"Gemv", func(_ *testing.B, impl gonum.Float32) work {
		const n = 256
		a, x, y := noise(n*n), noise(n), noise(n)
		return moving(n*n, func() { impl.Sgemv(gonum.NoTrans, n, n, 1, a, n, x, 1, 0, y, 1) })
	}},
	{"Dot", func(_ *testing.B, impl gonum.Float32) work {
		x, y := noise(vector), noise(vector)
		return moving(2*vector, func() { impl.Sdot(vector, x, 1, y, 1) })
	}},
	{"Axpy", func(_ *testing.B, impl gonum.Float32) work {
		x, y := noise(vector), noise(vector)
		return moving(3*vector, func() { impl.Saxpy(vector, 1e-3, x, 1, y, 1) })
	}},
	{"Scal", func(_ *testing.B, impl gonum.Float32) work {
		x := noise(vector)
		return moving(2*vector, func() { impl.Sscal(vector, -1, x, 1) })
	}},
}

// An image of the size that normalisation and pooling are timed on.
const (
	side, channels = 28, 64
	image          = side * side * channels
)

var kernels = []struct {
	name  string
	setUp func(*parallel.Runner) work
}{
	{"Add", stream(3, func(x, y, z []float32) { simd.Add(z, x, y) })},
	{"ReLU", stream(2, func(x, y, _ []float32) { simd.Clamp(y, x, 0, kernel.ReLU.Hi) })},
	{"ReLUGrad", stream(3, func(x, y, z []float32) { simd.Gate(z, y, x, 0, kernel.ReLU.Hi, 0) })},
	{"Sum", stream(1, func(x, _, _ []float32) { simd.Sum(x) })},
	{"Exp", stream(2, func(x, y, _ []float32) { simd.Exp(y, x) })},
	{"Log", stream(2, func(x, y, _ []float32) { simd.Log(y, x) })},
	{"Sigmoid", stream(2, func(x, y, _ []float32) { simd.Sigmoid(y, x) })},
	{"Tanh", stream(2, func(x, y, _ []float32) { simd.Tanh(y, x) })},
	{"Erf", stream(2, func(x, y, _ []float32) { simd.Erf(y, x) })},
	{"SGD", stream(5, func(g, w, v []float32) { simd.Momentum(w, g, v, 1e-4, 0.9, 1e-3, 0) })},
	{"Adam", func(*parallel.Runner) work {
		w, g, m, v := noise(vector), noise(vector), make([]float32, vector), make([]float32, vector)
		return moving(7*vector, func() { simd.Adam(w, g, m, v, simd.AdamRates{Gain1: 0.1, Gain2: 1e-3, Rate: 1e-5, Eps: 1e-8}) })
	}},

	{"Transpose", func(r *parallel.Runner) work {
		x, y := noise(image), noise(image)
		return moving(2*image, func() { kernel.Transpose(r, 1, channels, side*side, x, y) })
	}},
	{"MaxPool", func(r *parallel.Runner) work {
		x, y, s := noise(image), noise(image/4), kernel.PoolShape{Window: window(3, 2), Channels: channels}
		return moving(image+image/4, func() { kernel.MaxPool(r, s, 1, x, y) })
	}},
	{"BatchNorm", func(r *parallel.Runner) work {
		x, y, p, variance := noise(image), noise(image), norm(), noise(channels)
		return moving(3*image, func() {
			kernel.Moments(r, x, p.Mean, variance)
			kernel.Normalize(r, p, x, nil, y)
		})
	}},
	{"BatchNormGrad", func(r *parallel.Runner) work {
		x, y, dy, dx, p, dgamma, dbeta := noise(image), noise(image), noise(image), noise(image), norm(), noise(channels), noise(channels)
		grad := kernel.NormGrad{Norm: p, Batch: true, X: x, Y: y, DY: dy, DX: dx, DGamma: dgamma, DBeta: dbeta}
		return moving(7*image, func() { grad.Run(r) })
	}},

	// Operations are counted as for a direct sum, so Winograd's method can pass the peak.
	{"ConvFirst", convolution(3, 7, 2, 1, forward)},
	{"Conv1x1", convolution(channels, 1, 1, 1, forward)},
	{"ConvStrided", convolution(channels, 3, 2, 1, forward)},
	{"ConvWinograd", convolution(channels, 3, 1, 1, forward)},
	{"ConvDepthwise", convolution(channels, 3, 1, channels, forward)},
	{"ConvInputGrad", convolution(channels, 3, 2, 1, func(r *parallel.Runner, s kernel.ConvShape, n int, x, w, y []float32) {
		kernel.ConvInputGrad(r, s, n, y, w, x, false)
	})},
	{"ConvFilterGrad", convolution(channels, 3, 2, 1, func(r *parallel.Runner, s kernel.ConvShape, n int, x, w, y []float32) {
		kernel.ConvFilterGrad(r, s, n, x, y, w, false)
	})},

	{"Int16Product", mixed(convolution(16*channels, 1, 1, 1, inMixed))},
	{"Int16ConvStrided", mixed(convolution(channels, 3, 2, 1, inMixed))},
	{"Int16ConvWinograd", mixed(convolution(channels, 3, 1, 1, inMixed))},

	{"Int8Product", byteConvolution(16*channels, 1, 1)},
	{"Int8Conv", byteConvolution(channels, 3, 1)},
	{"Int8Depthwise", byteConvolution(channels, 3, channels)},
}

// byteConvolution includes requantising. Its peak is that of the CPU's products of bytes.
func byteConvolution(in, size, groups int) func(*parallel.Runner) work {
	return func(r *parallel.Runner) work {
		terms, levels := in/groups*size*size, kernel.Levels{Scale: 1}
		b := kernel.ByteFilter{
			ConvShape: kernel.ConvShape{Window: window(size, 1), In: in, Out: channels, Groups: groups},
			Weights:   slices.Repeat([]int8{3}, channels*terms), Scales: noise(channels), X: levels, Y: levels,
		}
		f, x, y := b.Pack(r, nil, parallel.Alloc(b.PackedSize())), noise(side*side*in/4), noise(image/4)
		return work{do: func() { f.Conv(r, 1, x, y, kernel.Epilogue{}) }, flops: 2 * image * float64(terms), format: simd.Int8}
	}
}

// moving is work that reads and writes that many floats in all.
func moving(floats int, do func()) work { return work{do: do, bytes: 4 * floats} }

// stream times f, which makes that many passes over three vectors. x is positive.
func stream(passes int, f func(x, y, z []float32)) func(*parallel.Runner) work {
	return func(*parallel.Runner) work {
		x, y, z := noise(vector), noise(vector), noise(vector)
		simd.Affine(x, x, 1, 1.5)
		return moving(passes*vector, func() { f(x, y, z) })
	}
}

func norm() kernel.Norm {
	return kernel.Norm{Mean: noise(channels), InvStd: noise(channels), Gamma: noise(channels), Beta: noise(channels), Clamp: kernel.ReLU}
}

func window(size, stride int) kernel.Window {
	pad := size / 2
	return kernel.Window{
		H: side, W: side, KH: size, KW: size, StrideH: stride, StrideW: stride, DilationH: 1, DilationW: 1,
		PadTop: pad, PadLeft: pad, PadBottom: pad, PadRight: pad,
	}
}

func forward(r *parallel.Runner, s kernel.ConvShape, n int, x, w, y []float32) {
	kernel.Conv(r, s, n, x, w, y, kernel.Epilogue{Clamp: kernel.ReLU})
}

func inMixed(r *parallel.Runner, s kernel.ConvShape, n int, x, w, y []float32) {
	s.Precision = kernel.Mixed
	forward(r, s, n, x, w, y)
}

// mixed measures work against the peak of 16-bit products, where those are used.
func mixed(setUp func(*parallel.Runner) work) func(*parallel.Runner) work {
	return func(r *parallel.Runner) work {
		w := setUp(r)
		if simd.FastInt16() {
			w.format = simd.Int16
		}
		return w
	}
}

func convolution(in, size, stride, groups int, f func(r *parallel.Runner, s kernel.ConvShape, n int, x, w, y []float32)) func(*parallel.Runner) work {
	return func(r *parallel.Runner) work {
		const batch = 8
		s := kernel.ConvShape{Window: window(size, stride), In: in, Out: channels, Groups: groups}
		oh, ow := s.Window.Out()
		terms := in / groups * size * size
		x, w, y := noise(batch*side*side*in), noise(channels*terms), noise(batch*oh*ow*channels)
		return work{do: func() { f(r, s, batch, x, w, y) }, flops: 2 * float64(len(y)*terms)}
	}
}
