package graph

import (
	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/simd"
)

func init() {
	register(1, 1, "x", "as PyTorch; the size is [height, width]", AdaptivePool{}, AdaptivePool{Max: true})
}

// AdaptivePool pools an image down to Size, with windows that may differ in size
// and overlap. Reduce and Pool are faster for the cases that they cover.
type AdaptivePool struct {
	channelsLast
	perSample
	Max  bool   `json:"-"` // told by the name
	Size [2]int `json:"size"`
}

// Name implements Op.
func (op AdaptivePool) Name() string {
	if op.Max {
		return "adaptive_max_pool"
	}
	return "adaptive_avg_pool"
}

// Shape implements Op.
func (op AdaptivePool) Shape(in []Shape) (Shape, error) {
	x := in[0]
	if err := checkImages(x); err != nil {
		return nil, err
	}
	return Shape{x[0], x[1], Fixed(op.Size[0]), Fixed(op.Size[1])}, nil
}

// Settle implements Settler. Even windows are a Pool's.
func (op AdaptivePool) Settle(in []Shape) Op {
	x, size := in[0], op.Size
	if len(x) != 4 || !x[2:].Known() || min(size[0], size[1]) < 1 || x[2].Int()%size[0] != 0 || x[3].Int()%size[1] != 0 {
		return op
	}
	k := [2]int{x[2].Int() / size[0], x[3].Int() / size[1]}
	if max(k[0], k[1]) > maxReach {
		return op
	}
	return Pool{Max: op.Max, Kernel: k, Window: Window{Stride: k, Dilation: [2]int{1, 1}}, CountPad: !op.Max}
}

// Cost implements coster.
func (op AdaptivePool) Cost(in []Type, _ Type) kernel.Cost {
	x := in[0].Shape
	reads := float64(x[0]) * float64(x[2]+op.Size[0]) * float64(x[3]+op.Size[1])
	return kernel.Cost{Work: reads * float64(x[1]+kernel.CallWork), Private: float64(x[1])}
}

// Forward implements Op.
func (op AdaptivePool) Forward(r *parallel.Runner, in []Operand, out Operand) {
	parallel.For(r, out.Shape[0], adapting{max: op.Max, x: in[0], y: out})
}

// Backward implements Differentiable.
func (op AdaptivePool) Backward(g *Grad) {
	parallel.For(g.R, g.Out.Shape[0], adapting{op.Max, g.In[0], g.Out, g.Write(0).Data, g.DOut.Data})
}

// adapting pools one image at a time, or if it has dx, undoes that.
type adapting struct {
	max    bool
	x, y   Operand
	dx, dy []float32
}

// AdaptiveSpan returns the part of n positions that the i'th of m windows covers.
func AdaptiveSpan(i, m, n int) (lo, hi int) {
	return int(int64(i) * int64(n) / int64(m)), int((int64(i+1)*int64(n) + int64(m-1)) / int64(m))
}

func (j *adapting) Do(image int, s *parallel.Scratch) {
	c, h, w := j.x.Shape[1], j.x.Shape[2], j.x.Shape[3]
	oh, ow := j.y.Shape[2], j.y.Shape[3]
	if j.dx != nil {
		clear(j.dx[image*h*w*c:][:h*w*c])
	}
	won := s.Floats(c)
	for cell := range oh * ow {
		top, bottom := AdaptiveSpan(cell/ow, oh, h)
		left, right := AdaptiveSpan(cell%ow, ow, w)
		width := right - left
		area := (bottom - top) * width
		out := (image*oh*ow + cell) * c
		y := j.y.Data[out:][:c]
		for i := range area {
			at := ((image*h+top+i/width)*w + left + i%width) * c
			switch x := j.x.Data[at:][:c]; {
			case j.dx != nil && j.max: // the first maximum takes all
				dx, dy := j.dx[at:][:c], j.dy[out:][:c]
				reaches(won, x, y)
				simd.Mul(won, won, dy)
				simd.Add(dx, dx, won)
				simd.Sub(dy, dy, won)
			case j.dx != nil:
				simd.Axpy(1/float32(area), j.dy[out:][:c], j.dx[at:][:c])
			case j.max && i == 0:
				copy(y, x)
			case j.max:
				simd.Max(y, y, x)
			case i == 0:
				simd.Affine(y, x, 1/float32(area), 0)
			default:
				simd.Axpy(1/float32(area), x, y)
			}
		}
	}
}
