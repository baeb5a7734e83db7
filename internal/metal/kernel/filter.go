package kernel

import (
	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

// A method is a way to convolve.
type method int

const (
	direct    method = iota // a product that gathers its left operand from a strip
	depthwise               // a stencil
	winograd                // F(4×4, 3×3)
)

// packed is a filter in the order that its method reads it. For depthwise that
// is taps×channels. Otherwise each group is panels for simd.Product, whose rows
// are the input channels of one tap after another.
type packed struct {
	method  method
	groups  int
	in, out int // in each group
	taps    int
	data    []float32
	then    Activation // or nil
	narrow  bool       // in 16 bits
	sole    bool       // see Filter.Sole
	ints    *integers  // nil for floats. Otherwise in counts words, as do a depthwise filter's groups
}

// perWord returns how many of the result's channels a word holds.
func (p *packed) perWord() int {
	if p.ints != nil && p.ints.Narrow && p.method != depthwise {
		return 4
	}
	return 1
}

func (p *packed) padding() float32 {
	if p.ints == nil {
		return 0
	}
	return p.ints.padding
}

// product returns the product with a group's columns from left to right, but for A and C.
// It is finished with ep, which starts at the first of them. They are whole panels, or whole vectors of one.
func (p *packed) product(group, left, right int, ep Epilogue) simd.Product {
	product := simd.Product{N: right - left, Alpha: 1, StepA: 1, B: p.panels(group, left), PanelRows: p.panelRows(), Finish: ep}
	if first := left - left%simd.Panel(); first < left || right < min(first+simd.Panel(), p.out) {
		product.B, product.LDB = p.panels(group, first)[left-first:], simd.Padded(min(simd.Panel(), p.out-first))
	}
	if q := p.ints; q != nil {
		product.Format, product.Requantize, product.Clamp = simd.Int8, q.from(group*simd.Padded(p.out)+left), q.clamp
	}
	return product
}

// tapRows returns the rows from one tap of a panel to the next.
func (p *packed) tapRows() int {
	switch {
	case p.narrow:
		return narrowRows(p.in)
	case p.method == winograd:
		return p.in + 1 // see line
	}
	return p.in
}

func (p *packed) panelRows() int {
	if p.method == winograd {
		return tilePoints * p.tapRows()
	}
	return p.taps * p.tapRows()
}

func (p *packed) size() int {
	if p.method == depthwise && p.ints != nil {
		return p.taps * p.columns()
	}
	if p.method == depthwise {
		return p.taps * p.groups
	}
	size := p.panelRows() * simd.Padded(p.out)
	if p.narrow {
		size += p.taps * p.in // see weights
	}
	return p.groups * size
}

// panels returns a group's panels from the one that starts at col.
func (p *packed) panels(group, col int) []float32 {
	return p.data[(group*simd.Padded(p.out)+col)*p.panelRows():]
}

// A Filter is a convolution whose weights are packed once, for the tier then in
// use. It never changes, so any number of goroutines may use it.
type Filter struct {
	shape ConvShape
	packed
}

func (s *ConvShape) kept() packed { return s.packing(1, true).narrowing(s, 1, true) }

// PackedSize returns the floats that a Filter takes, in whole cache lines.
func (s ConvShape) PackedSize() int {
	p := s.kept()
	return ints.CeilDiv(p.size(), line) * line
}

// PackFilter packs the OIHW filter w, which it does not keep, into the PackedSize zeros
// at the start of memory. Unless then is nil, the Filter applies it after its Epilogue.
func PackFilter(r *parallel.Runner, s ConvShape, w []float32, then Activation, memory []float32) *Filter {
	defer r.Release(r.Mark())
	f := &Filter{s, s.kept()}
	f.data, f.then = memory[:f.size():f.size()], then
	f.fill(r, s.merged(r, w), nil, nil)
	return f
}

// PackInPlace packs the out×in matrix w where it lies, for SharedFilter, if it fills whole
// panels and starts on a cache line. Each panel is then the transpose of simd.Panel rows.
func PackInPlace(r *parallel.Runner, w []float32, out, in int) bool {
	if out%simd.Panel() != 0 || !parallel.OnLine(w) {
		return false
	}
	parallel.For(r, out/simd.Panel(), packingInPlace{w, in})
	return true
}

type packingInPlace struct {
	w  []float32
	in int
}

func (p *packingInPlace) Do(panel int, s *parallel.Scratch) {
	rows := s.Floats(simd.Panel() * p.in)
	dst := p.w[panel*len(rows):][:len(rows)]
	copy(rows, dst)
	pack(dst, Matrix{rows, 1, p.in}, p.in, simd.Panel())
}

// SharedFilter is PackFilter for a pointwise float32 filter that PackInPlace has packed. It keeps w.
func SharedFilter(s ConvShape, w []float32, then Activation) *Filter {
	f := &Filter{s, s.kept()}
	f.data, f.then = w[:f.size():f.size()], then
	return f
}

// Resized returns f for images of another height and width. They share their weights.
func (f Filter) Resized(h, w int) *Filter {
	f.shape.H, f.shape.W = h, w
	return &f
}

// OnlyLoops reports whether a [parallel.Script] can stand for Conv. One always can for ConvPair.
func (f *Filter) OnlyLoops() bool { return !f.dynamic() }

// Conv is the function Conv with f's shape and weights.
func (f *Filter) Conv(r *parallel.Runner, n int, x, y []float32, ep Epilogue) {
	if f.dynamic() {
		f.convDynamic(r, n, x, y, ep)
		return
	}
	c := f.shape.conv(n, f.packed, x, y, ep)
	// Few pixels are cut within their rows, as a Chain before cut them.
	if pixels := c.rows() * c.ow; f.Chains() && pixels <= fewPixels && (pixels >= 2*tileRows && f.size() <= simd.L2() || pixels >= 8*tileRows) {
		t := f.tiling(n, r.Threads())
		parallel.For(r, t.parts*t.splits, pointwise{t, f, x, y, ep})
		return
	}
	c.run(r)
}
