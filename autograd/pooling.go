package autograd

import "github.com/quern/quern/internal/graph"

// A Pool describes the windows of MaxPool2d and AvgPool2d.
type Pool struct {
	Kernel [2]int
	Window
	CeilMode       bool // keep a last window that overhangs the image
	ExcludePadding bool // average over the image alone, instead of counting padding as zeros
}

// MaxPool2d takes the largest element of each window.
func MaxPool2d(x Value, p Pool) Value {
	return apply(graph.Pool{Max: true, Kernel: p.Kernel, Window: p.withDefaults(p.Kernel), Ceil: p.CeilMode}, x)
}

// AvgPool2d takes the mean of each window.
func AvgPool2d(x Value, p Pool) Value {
	return apply(graph.Pool{Kernel: p.Kernel, Window: p.withDefaults(p.Kernel), Ceil: p.CeilMode, CountPad: !p.ExcludePadding}, x)
}

// AdaptiveMaxPool2d is MaxPool2d with windows chosen to give height×width.
func AdaptiveMaxPool2d(x Value, height, width int) Value {
	if p, ok := evenPool(x, height, width); ok {
		return MaxPool2d(x, p)
	}
	return apply(graph.AdaptivePool{Max: true, Size: [2]int{height, width}}, x)
}

// AdaptiveAvgPool2d is AvgPool2d with windows chosen to give height×width.
func AdaptiveAvgPool2d(x Value, height, width int) Value {
	switch p, ok := evenPool(x, height, width); {
	case !ok:
		return apply(graph.AdaptivePool{Size: [2]int{height, width}}, x)
	case height == 1 && width == 1:
		return apply(graph.Reduce{Kind: graph.Mean, Axes: []int{2, 3}, KeepDims: true}, x)
	default:
		return AvgPool2d(x, p)
	}
}

// evenPool returns the plain pooling that takes x to height×width, if there is one.
func evenPool(x Value, height, width int) (Pool, bool) {
	s := x.shape()
	if len(s) != 4 || height < 1 || width < 1 || s[2]%height != 0 || s[3]%width != 0 {
		return Pool{}, false
	}
	return Pool{Kernel: [2]int{s[2] / height, s[3] / width}}, true
}
