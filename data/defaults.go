package data

import (
	"cmp"
	"image"
	"image/color"
	"slices"
	"sync/atomic"

	"github.com/quern/quern/vision"
)

const (
	maxNativeSide  = 96  // images of one size up to this are not resized
	maxDefaultSide = 64  // others are, to a size that a CPU trains on in minutes
	probeCount     = 256 // how many images decide
)

// preprocessing returns the caller's settings, with the size and channels that
// were left open chosen from the training images.
func (o *opener) preprocessing(items []item) (vision.Preprocess, error) {
	if o.Preprocess != nil {
		p := *o.Preprocess
		p.Mean, p.Std = slices.Clone(p.Mean), slices.Clone(p.Std)
		return p, p.Validate()
	}
	p := vision.Preprocess{Channels: o.Channels, Height: o.Size, Width: o.Size, Fit: cmp.Or(o.Fit, vision.Stretch)}
	if p.Height == 0 {
		size, err := o.typicalSize(items)
		if err != nil {
			return p, err
		}
		p.Height, p.Width = size.Y, size.X
	}
	if p.Channels == 0 {
		var coloured atomic.Bool
		err := each(o.ctx, processors(), len(items), func(_, i int) error {
			if !coloured.Load() && isColoured(o.decoder.config(o.ctx, &items[i]).ColorModel) {
				coloured.Store(true)
			}
			return nil
		})
		if err != nil {
			return p, err
		}
		p.Channels = 1
		if coloured.Load() {
			p.Channels = 3
		}
	}
	return p, p.Validate()
}

func (o *opener) typicalSize(items []item) (image.Point, error) {
	sizes := make([]image.Point, min(len(items), probeCount))
	err := each(o.ctx, processors(), len(sizes), func(_, i int) error {
		c := o.decoder.config(o.ctx, &items[int64(i)*int64(len(items))/int64(len(sizes))])
		sizes[i] = image.Pt(c.Width, c.Height)
		return nil
	})
	sizes = slices.DeleteFunc(sizes, func(s image.Point) bool { return s == image.Point{} })
	if err != nil || len(sizes) == 0 {
		return image.Pt(maxDefaultSide, maxDefaultSide), err
	}
	first := sizes[0]
	if max(first.X, first.Y) <= maxNativeSide && !slices.ContainsFunc(sizes, func(s image.Point) bool { return s != first }) {
		return first, nil
	}
	shorter := func(s image.Point) int { return min(s.X, s.Y) }
	slices.SortFunc(sizes, func(a, b image.Point) int { return cmp.Compare(shorter(a), shorter(b)) })
	side := min(shorter(sizes[len(sizes)/2]), maxDefaultSide)
	return image.Pt(side, side), nil
}

func isColoured(model color.Model) bool {
	if palette, ok := model.(color.Palette); ok {
		// A GIF may leave its palette to the frame, where it cannot be seen from here.
		return len(palette) == 0 || slices.ContainsFunc(palette, func(c color.Color) bool {
			r, g, b, _ := c.RGBA()
			return r != g || g != b
		})
	}
	return model != nil && model != color.GrayModel && model != color.Gray16Model
}
