package graph

import (
	"fmt"
	"math"

	"github.com/quern/quern/internal/metal/kernel"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/simd"
)

func init() {
	register(1, 1, "x", "as ONNX's Resize along one axis, to the size `to` or else by a `scale` that is a multiple of 2⁻¹⁰; "+
		"`align` is its `coordinate_transformation_mode`, and `round` its `nearest_mode`, or empty for linear", Resize{})
}

// Resize resamples one axis, to the size To or else by Scale.
type Resize struct {
	anyLayout
	Axis  int     `json:"axis"`
	To    Size    `json:"to,omitzero"`
	Scale float32 `json:"scale,omitempty"`
	Align string  `json:"align"`           // a key of alignments
	Round string  `json:"round,omitempty"` // a key of roundings, or "" to blend the two nearest
}

// alignments say where position i of the result lies in the input. The result's size is
// from·scale, which is exact before it is rounded down to to.
var alignments = map[string]func(i, from, to, exact, scale float64) float64{
	"asymmetric":           func(i, _, _, _, scale float64) float64 { return i / scale },
	"align_corners":        func(i, from, to, _, _ float64) float64 { return i * (from - 1) / max(to-1, 1) },
	"half_pixel":           func(i, _, _, _, scale float64) float64 { return (i+0.5)/scale - 0.5 },
	"pytorch_half_pixel":   func(i, _, to, _, scale float64) float64 { return min(to-1, 1) * ((i+0.5)/scale - 0.5) },
	"half_pixel_symmetric": func(i, from, to, exact, scale float64) float64 { return from/2*(1-to/exact) + (i+0.5)/scale - 0.5 },
}

// roundings are the ways to the nearest position.
var roundings = map[string]func(float64) float64{
	"floor":              math.Floor,
	"ceil":               math.Ceil,
	"round_prefer_floor": func(x float64) float64 { return math.Ceil(x - 0.5) },
	"round_prefer_ceil":  func(x float64) float64 { return math.Floor(x + 0.5) },
}

// scaleUnit is what a Resize's Scale is a multiple of, so that the result's size is integer arithmetic.
const scaleUnit = 0x1p-10

// Name implements Op.
func (Resize) Name() string { return "resize" }

// Shape implements Op.
func (op Resize) Shape(in []Shape) (Shape, error) {
	axis, err := in[0].axis(op.Axis)
	if err != nil {
		return nil, err
	}
	units := float64(op.Scale) / scaleUnit
	if alignments[op.Align] == nil || op.Round != "" && roundings[op.Round] == nil ||
		units != math.Trunc(units) || units < 0 || units > MaxLen || units > 0 && !op.To.Is(0) {
		return nil, fmt.Errorf("cannot resize shape %v to %v or by %g, aligned %.30q and rounded %.30q", in[0], op.To, op.Scale, op.Align, op.Round)
	}
	return in[0].With(axis, op.To.Add(in[0][axis].Mul(Fixed(int64(units))).Div(Fixed(int(1/scaleUnit))))), nil
}

func (op Resize) separable(in []Shape, _ []bool) bool { return notFirst(op.Axis, in[0]) }

// Cost implements coster.
func (op Resize) Cost(_ []Type, out Type) kernel.Cost {
	axis := strided.Wrap(op.Axis, len(out.Shape))
	return byRuns(out, axis).Plus(kernel.Cost{Shared: float64(out.Shape[axis])})
}

// Sources sets each position of the result to where it lies among from positions of the input.
// Being float32 keeps one that should be whole from falling just short.
func (op Resize) Sources(at []float32, from int) {
	size, to := float64(from), float64(len(at))
	exact, scale := to, to/size
	if op.Scale != 0 {
		exact, scale = float64(float32(from)*op.Scale), float64(op.Scale)
	}
	align, round := alignments[op.Align], roundings[op.Round]
	for i := range at {
		at[i] = min(max(float32(align(float64(i), size, to, exact, scale)), 0), float32(from-1))
		if round != nil {
			at[i] = float32(round(float64(at[i])))
		}
	}
}

// Forward implements Op.
func (op Resize) Forward(r *parallel.Runner, in []Operand, out Operand) { op.run(r, in[0], out, false) }

// Backward implements Differentiable.
func (op Resize) Backward(g *Grad) { op.run(g.R, g.zeroed(0), g.DOut, true) }

func (op Resize) run(r *parallel.Runner, x, y Operand, backward bool) {
	defer r.Release(r.Mark())
	axis := strided.Wrap(op.Axis, len(x.Shape))
	j := resampling{x: x.Data, y: y.Data, at: r.Floats(y.Shape[axis]), n: x.Shape[axis], run: x.Strides[axis], backward: backward}
	op.Sources(j.at, j.n)
	j.perTask = max(1, taskLen/(len(j.at)*j.run))
	parallel.For(r, ceilDiv(len(x.Data)/(j.n*j.run), j.perTask), j)
}

// resampling sees x as (outer, n, run) and y as (outer, len(at), run). Going backward, it adds y to x.
type resampling struct {
	x, y, at        []float32
	n, run, perTask int
	backward        bool
}

func (j *resampling) Do(task int, _ *parallel.Scratch) {
	for outer := task * j.perTask; outer < min((task+1)*j.perTask, len(j.x)/(j.n*j.run)); outer++ {
		for k, at := range j.at {
			i := min(int(at), j.n-1)
			share, x, y := at-float32(i), j.x[outer*j.n*j.run:], j.y[(outer*len(j.at)+k)*j.run:][:j.run]
			switch below, above := x[i*j.run:][:j.run], x[min(i+1, j.n-1)*j.run:][:j.run]; {
			case j.backward:
				simd.Axpy(1-share, y, below)
				simd.Axpy(share, y, above)
			case share == 0:
				copy(y, below)
			default:
				simd.Affine(y, below, 1-share, 0)
				simd.Axpy(share, above, y)
			}
		}
	}
}
