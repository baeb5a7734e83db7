package graph

import (
	"fmt"

	"github.com/quern/quern/internal/kernel"
	"github.com/quern/quern/internal/strided"
)

// maxReach bounds a window's stride, dilation and padding.
const maxReach = 1 << 14

// A Window says how a kernel slides over an image. Pairs are (down, across).
type Window struct {
	Stride   [2]int `json:"stride"`
	Dilation [2]int `json:"dilation"`
	Pad      [4]int `json:"pad"` // top, left, bottom, right
}

// over places a kh×kw kernel on images of shape x.
func (w Window) over(x []int, kh, kw int) kernel.Window {
	return kernel.Window{
		H: x[2], W: x[3], KH: kh, KW: kw,
		StrideH: w.Stride[0], StrideW: w.Stride[1], DilationH: w.Dilation[0], DilationW: w.Dilation[1],
		PadTop: w.Pad[0], PadLeft: w.Pad[1], PadBottom: w.Pad[2], PadRight: w.Pad[3],
	}
}

// check reports whether a kernel of the given size can slide over shape x. With
// ceil, it may overhang the padding by less than a stride.
func (w Window) check(x []int, size [2]int, ceil bool) error {
	if err := checkImages(x); err != nil {
		return err
	}
	padded := [4]int{x[0], x[1]}
	for i, k := range size {
		before, after := w.Pad[i], w.Pad[i+2]
		if min(k, w.Stride[i], w.Dilation[i]) < 1 || min(before, after) < 0 ||
			max(w.Stride[i], w.Dilation[i], before, after) > maxReach {
			return fmt.Errorf("kernel %v, stride %v, dilation %v or padding %v is out of range", size, w.Stride, w.Dilation, w.Pad)
		}
		padded[i+2] = x[i+2] + before + after
		room := padded[i+2]
		if ceil {
			room += w.Stride[i] - 1
		}
		if k-1 > (room-1)/w.Dilation[i] {
			return fmt.Errorf("input %v with padding %v is smaller than kernel %v at dilation %v", x, w.Pad, size, w.Dilation)
		}
		padded[i+2] = max(padded[i+2], (k-1)*w.Dilation[i]+1)
	}
	if strided.Check(padded[:], MaxLen) != nil {
		return fmt.Errorf("input %v with padding %v is too large", x, w.Pad)
	}
	return nil
}

func checkImages(x []int) error {
	if len(x) != 4 {
		return fmt.Errorf("input %v is not (batch, channels, height, width)", x)
	}
	return nil
}
