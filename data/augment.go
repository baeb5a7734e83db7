package data

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quern/quern/internal/metal/strided"
	"github.com/quern/quern/internal/simd"
)

// Augment lists random changes to images, made in the order of the fields. They
// are drawn anew for each sample in each epoch. The zero value changes nothing.
type Augment struct {
	// MinArea, if not zero, enlarges a random part of the prepared image to full
	// size. The part has from MinArea to all of the area, and from 3/4 to 4/3 of
	// the aspect ratio.
	MinArea float64 `json:"min_area,omitempty"`

	// Rotate turns the image about its centre by up to so many degrees either way, and
	// leaves the corners black.
	Rotate float64 `json:"rotate,omitempty"`

	// Pad adds this many black pixels on each side and crops back at a random
	// place. Data without a Preprocess is padded with zeros.
	Pad int `json:"pad,omitempty"`

	// Reflect makes Pad's pixels a reflection of the image, which leaves no false edge.
	Reflect bool `json:"reflect,omitempty"`

	// Flip mirrors half of the images left to right.
	Flip bool `json:"flip,omitempty"`

	// Cutout blanks a square of this side to the mean colour, around a random pixel. It
	// pays only in runs long enough to overfit.
	Cutout int `json:"cutout,omitempty"`
}

func (a Augment) check(shape []int) error {
	switch {
	case a == Augment{}:
		return nil
	case len(shape) != 3:
		return fmt.Errorf("augmentation needs images, not samples of shape %v", shape)
	case !(a.MinArea >= 0 && a.MinArea <= 1):
		return fmt.Errorf("a resized crop's least area must be from 0 to 1, not %v", a.MinArea)
	case !(a.Rotate >= 0 && a.Rotate <= 180):
		return fmt.Errorf("a rotation must be from 0 to 180 degrees, not %v", a.Rotate)
	case a.Pad < 0 || a.Pad >= min(shape[1], shape[2]):
		return fmt.Errorf("padding must be from 0 to %d for %d×%d images, not %d", min(shape[1], shape[2])-1, shape[2], shape[1], a.Pad)
	case a.Cutout < 0 || a.Cutout > min(shape[1], shape[2]):
		return fmt.Errorf("a cutout must be from 0 to %d for %d×%d images, not %d", min(shape[1], shape[2]), shape[2], shape[1], a.Cutout)
	}
	return nil
}

// An augmenter changes one image at a time, from src.
type augmenter struct {
	Augment
	channels, height, width int

	source rand.PCG
	rng    *rand.Rand
	src    []float32
	black  []float32 // one row
	edge   []float32 // 2×2 pixels
}

func newAugmenter(settings Augment, info Info) *augmenter {
	a := &augmenter{Augment: settings, channels: info.Shape[0], height: info.Shape[1], width: info.Shape[2]}
	a.rng = rand.New(&a.source)
	a.src = make([]float32, strided.Len(info.Shape))
	a.black = make([]float32, a.width*a.channels)
	a.edge = make([]float32, 4*a.channels)
	if info.Preprocess != nil {
		info.Preprocess.Normalize(a.black, make([]byte, len(a.black)))
	}
	return a
}

func (a *augmenter) apply(dst []float32) {
	if a.MinArea > 0 {
		a.zoom(a.src, dst)
	}
	if a.Rotate > 0 {
		copy(dst, a.src)
		a.rotate(a.src, dst, (2*a.rng.Float64()-1)*a.Rotate*math.Pi/180)
	}
	dx, dy := a.rng.IntN(2*a.Pad+1)-a.Pad, a.rng.IntN(2*a.Pad+1)-a.Pad
	flip := a.Flip && a.rng.IntN(2) == 0

	stride := a.width * a.channels
	for y := range a.height {
		row := dst[y*stride:][:stride]
		a.shiftRow(row, y+dy, dx)
		if flip {
			mirror(row, a.channels)
		}
	}
	if a.Cutout > 0 {
		left, top := a.rng.IntN(a.width)-a.Cutout/2, a.rng.IntN(a.height)-a.Cutout/2
		for y := max(top, 0); y < min(top+a.Cutout, a.height); y++ {
			clear(dst[y*stride:][max(left, 0)*a.channels : min(left+a.Cutout, a.width)*a.channels])
		}
	}
}

// shiftRow fills row from row y of the padded source, starting at column dx.
func (a *augmenter) shiftRow(row []float32, y, dx int) {
	if a.Reflect {
		y = reflected(y, a.height)
	}
	if copy(row, a.black); y < 0 || y >= a.height {
		return
	}
	src, shift := a.src[y*len(row):][:len(row)], dx*a.channels
	copy(row[max(-shift, 0):], src[max(shift, 0):])
	for i := 0; a.Reflect && i < max(dx, -dx); i++ {
		x := i
		if dx > 0 {
			x = a.width - 1 - i
		}
		copy(row[x*a.channels:][:a.channels], src[reflected(x+dx, a.width)*a.channels:])
	}
}

// reflected folds a position that is under n-1 beyond either end back into 0 to n-1.
func reflected(i, n int) int { return min(max(i, -i), 2*(n-1)-i) }

// mirror reverses the order of a row's pixels.
func mirror(row []float32, channels int) {
	switch channels {
	case 1:
		slices.Reverse(row)
	case 3:
		for ; len(row) >= 6; row = row[3 : len(row)-3] {
			left, right := (*[3]float32)(row), (*[3]float32)(row[len(row)-3:])
			*left, *right = *right, *left
		}
	default:
		slices.Reverse(row)
		for pixel := range slices.Chunk(row, channels) {
			slices.Reverse(pixel)
		}
	}
}

// zoom enlarges a random part of img. Enlarging needs no antialiasing, so plain
// bilinear interpolation is the whole filter.
func (a *augmenter) zoom(img, spare []float32) {
	// Drawing the ratio from those that fit leaves the area uniform.
	area := a.MinArea + a.rng.Float64()*(1-a.MinArea)
	ratio := math.Pow(min(4.0/3, 1/area), 2*a.rng.Float64()-1)
	w, h := math.Sqrt(area*ratio), math.Sqrt(area/ratio) // as fractions of the image
	left, top := a.rng.Float64()*(1-w), a.rng.Float64()*(1-h)

	// Transposed, the columns are rows too.
	row, column := a.width*a.channels, a.height*a.channels
	stretch(spare, img, a.height, row, top, h)
	simd.Transpose(img, a.height, spare, row, a.height, row)
	stretch(spare, img, a.width, column, left, w)
	simd.Transpose(img, row, spare, a.height, row, a.height)
}

// stretch fills n rows of dst from a part of src's, given in fractions of them.
func stretch(dst, src []float32, n, size int, start, length float64) {
	for i := range n {
		at := min(max(start*float64(n)+(float64(i)+0.5)*length-0.5, 0), float64(n-1))
		lo, row := int(at), dst[i*size:][:size]
		weight := float32(at - float64(lo))
		simd.Affine(row, src[lo*size:][:size], 1-weight, 0)
		simd.Axpy(weight, src[min(lo+1, n-1)*size:][:size], row)
	}
}

// rotate fills dst with src turned anticlockwise by angle, in radians, with bilinear interpolation.
func (a *augmenter) rotate(dst, src []float32, angle float64) {
	const fraction = 32 // bits of a position
	fixed := func(x float64) int64 { return int64(math.Round(x * (1 << fraction))) }
	sin, cos := math.Sincos(angle)
	cx, cy, du, dv := float64(a.width-1)/2, float64(a.height-1)/2, fixed(cos), fixed(sin)
	n, row, edge := a.channels, a.width*a.channels, a.edge
	for y := range a.height {
		dy := float64(y) - cy
		u, v := fixed(cx-cx*cos-dy*sin), fixed(cy-cx*sin+dy*cos)
		for range a.width {
			left, top := int(u>>fraction), int(v>>fraction)
			upper, lower := edge[:2*n], edge[2*n:]
			if left >= 0 && left < a.width-1 && top >= 0 && top < a.height-1 {
				upper, lower = src[top*row+left*n:], src[(top+1)*row+left*n:]
			} else {
				a.square(edge, src, left, top)
			}
			across, down := float32(uint32(u))/(1<<fraction), float32(uint32(v))/(1<<fraction)
			for c := range n {
				above, below := upper[c]+across*(upper[n+c]-upper[c]), lower[c]+across*(lower[n+c]-lower[c])
				dst[c] = above + down*(below-above)
			}
			dst, u, v = dst[n:], u+du, v+dv
		}
	}
}

// square copies 2×2 pixels of src to dst, with black for those beyond it.
func (a *augmenter) square(dst, src []float32, left, top int) {
	for i := range 4 {
		pixel := a.black
		if x, y := left+i%2, top+i/2; x >= 0 && x < a.width && y >= 0 && y < a.height {
			pixel = src[(y*a.width+x)*a.channels:]
		}
		for c, v := range pixel[:a.channels] {
			dst[i*a.channels+c] = v
		}
	}
}
