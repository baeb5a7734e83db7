package layers

import "github.com/quern/quern/autograd"

// MaxPool2d takes the largest value in each square window of an image.
// [autograd.MaxPool2d] takes windows of any shape.
type MaxPool2d struct {
	Size     int
	Stride   int // 0 means Size
	Padding  int
	Dilation int  // 0 means 1
	CeilMode bool // keep a last window that overhangs the image
}

// Forward pools x, which is (batch, channels, height, width).
func (p MaxPool2d) Forward(x autograd.Value, _ bool) autograd.Value {
	return autograd.MaxPool2d(x, autograd.Pool{
		Kernel:   [2]int{p.Size, p.Size},
		Window:   window(p.Stride, p.Padding, p.Dilation),
		CeilMode: p.CeilMode,
	})
}

// AvgPool2d takes the mean of each square window of an image.
// [autograd.AvgPool2d] takes windows of any shape.
type AvgPool2d struct {
	Size           int
	Stride         int // 0 means Size
	Padding        int
	CeilMode       bool // keep a last window that overhangs the image
	ExcludePadding bool // average over the image alone, instead of counting padding as zeros
}

// Forward pools x, which is (batch, channels, height, width).
func (p AvgPool2d) Forward(x autograd.Value, _ bool) autograd.Value {
	return autograd.AvgPool2d(x, autograd.Pool{
		Kernel:         [2]int{p.Size, p.Size},
		Window:         window(p.Stride, p.Padding, 1),
		CeilMode:       p.CeilMode,
		ExcludePadding: p.ExcludePadding,
	})
}

// AdaptiveMaxPool2d is max pooling to a fixed size, whatever the input's.
type AdaptiveMaxPool2d struct{ Height, Width int }

// Forward returns (batch, channels, Height, Width).
func (p AdaptiveMaxPool2d) Forward(x autograd.Value, _ bool) autograd.Value {
	return autograd.AdaptiveMaxPool2d(x, p.Height, p.Width)
}

// AdaptiveAvgPool2d is average pooling to a fixed size, whatever the input's.
// At 1×1 it is global average pooling.
type AdaptiveAvgPool2d struct{ Height, Width int }

// Forward returns (batch, channels, Height, Width).
func (p AdaptiveAvgPool2d) Forward(x autograd.Value, _ bool) autograd.Value {
	return autograd.AdaptiveAvgPool2d(x, p.Height, p.Width)
}
