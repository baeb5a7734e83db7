package onnx

import (
	"math"

	"github.com/quern/quern/internal/graph"
)

// readResize resizes one axis at a time, by picking the nearest positions or blending two.
func readResize(n *node) *value {
	x, axes, sizes := n.in[0], n.list("axes"), n.ints(3, "sizes")
	if n.tensors(x); len(axes) == 0 {
		axes = span(0, x.rank())
	}
	var scales []float32
	if v := n.known(2, "scales"); v != nil {
		scales = v.floats
	}
	if len(scales)+len(sizes) != len(axes) || len(scales) > 0 && len(sizes) > 0 {
		n.fail("it needs either a scale or a size for each of %d axes", len(axes))
	}
	for i, axis := range n.axes(axes, x.rank()) {
		from := float64(x.shape[axis])
		var scale, exact float64
		if len(sizes) > 0 {
			exact, scale = float64(sizes[i]), float64(sizes[i])/from
		} else {
			// The product is rounded to float32, or 0.7 of 10 would fall short of 7.
			exact, scale = float64(float32(from)*scales[i]), float64(scales[i])
		}
		if exact < 1 || exact > graph.MaxLen || math.IsNaN(exact) {
			n.fail("axis %d of shape %v cannot be resized to %g", axis, x.shape, exact)
		}
		if scale != 1 {
			x = n.resize(x, axis, int(exact), n.sourceOf(from, exact, scale))
		}
	}
	return x
}

// sourceOf returns the function from a position in the result to one in the input. The
// result's exact size is from·scale, before rounding down.
func (n *node) sourceOf(from, exact, scale float64) func(i float64) float64 {
	to := math.Floor(exact)
	switch mode := n.text("coordinate_transformation_mode"); {
	case mode == "asymmetric":
		return func(i float64) float64 { return i / scale }
	case mode == "align_corners" && to != exact:
		n.refuse("with align_corners to a fractional size") // runtimes disagree on its meaning
	case to == 1 && (mode == "align_corners" || mode == "pytorch_half_pixel"):
		return func(float64) float64 { return 0 }
	case mode == "align_corners":
		return func(i float64) float64 { return i * (from - 1) / (to - 1) }
	case mode == "half_pixel_symmetric":
		return func(i float64) float64 { return from/2*(1-to/exact) + (i+0.5)/scale - 0.5 }
	}
	return func(i float64) float64 { return (i+0.5)/scale - 0.5 }
}

var roundings = map[string]func(float64) float64{
	"floor":              math.Floor,
	"ceil":               math.Ceil,
	"round_prefer_floor": func(x float64) float64 { return math.Ceil(x - 0.5) },
	"round_prefer_ceil":  func(x float64) float64 { return math.Floor(x + 0.5) },
}

func (n *node) resize(x *value, axis, count int, source func(float64) float64) *value {
	// Rounding to float32 keeps a position that should be whole from falling just short.
	at := func(i int) float64 {
		return min(max(float64(float32(source(float64(i)))), 0), float64(x.shape[axis]-1))
	}
	pick := func(round func(float64) float64) *value {
		return n.pick(x, axis, count, func(i int) int { return int(round(at(i))) })
	}
	if n.text("mode") == "nearest" {
		return pick(roundings[n.text("nearest_mode")])
	}
	below, above := pick(math.Floor), pick(math.Ceil)
	share := mapped(span(0, count), func(i int) float32 { return float32(at(i) - math.Floor(at(i))) })
	weight := floats(share, append([]int{count}, ones(x.rank()-1-axis)...)...)
	return n.add(below, n.mul(n.sub(above, below), weight))
}
