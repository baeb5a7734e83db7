package graph

import (
	"fmt"

	"github.com/quern/quern/internal/metal/kernel"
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

// After returns the padding after the image along an axis, 0 or 1, for a kernel of k taps. With
// ceil, a last window may overhang it by less than a stride, if it starts within the image.
func (w Window) After(axis, k int, ceil bool) int {
	if ceil {
		return int(min(int64(w.Pad[axis+2]+w.Stride[axis]-1), int64(k-1)*int64(w.Dilation[axis])))
	}
	return w.Pad[axis+2]
}

// positions returns how many places a kernel of the given size takes down and across shape x.
func (w Window) positions(x Shape, size [2]Size, ceil bool) (oh, ow Size, err error) {
	if err := checkImages(x); err != nil {
		return oh, ow, err
	}
	var count [2]Size
	padded := x[0].least() * x[1].least()
	for i, k := range size {
		before, after := w.Pad[i], w.Pad[i+2]
		if k.Below(one) || Fixed(MaxLen).Below(k) || min(w.Stride[i], w.Dilation[i]) < 1 || min(before, after) < 0 ||
			max(w.Stride[i], w.Dilation[i], before, after) > maxReach {
			return oh, ow, fmt.Errorf("kernel %v, stride %v, dilation %v or padding %v is out of range", size, w.Stride, w.Dilation, w.Pad)
		}
		room, reach := x[i+2].Plus(before+w.After(i, k.Int(), ceil)), k.Plus(-1).Mul(Fixed(w.Dilation[i])).Plus(1)
		if room.Below(reach) {
			return oh, ow, fmt.Errorf("input %v with padding %v is smaller than kernel %v at dilation %v", x, w.Pad, size, w.Dilation)
		}
		count[i] = room.Sub(reach).Div(Fixed(w.Stride[i])).Plus(1)
		padded *= max(x[i+2].Plus(before+after).least(), reach.least())
	}
	if padded > MaxLen {
		err = fmt.Errorf("input %v with padding %v is too large", x, w.Pad)
	}
	return count[0], count[1], err
}

func checkImages(x Shape) error {
	if len(x) != 4 {
		return fmt.Errorf("input %v is not (batch, channels, height, width)", x)
	}
	return nil
}
