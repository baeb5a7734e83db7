package vision

import (
	"cmp"

	"github.com/quern/quern/internal/files/limit"
)

// A cost bounds what decoding a file takes, which its pixels alone do not tell.
type cost struct {
	memory int64 // in bytes
	work   int64 // in steps, each about a nanosecond of one core
}

// What each allowed pixel may cost, which at the default limit comes to 1 GiB and a few
// seconds. Any image may cost as much as minPixels, for the decoders' fixed needs.
const (
	memoryPerPixel = 9
	workPerPixel   = 30
	minPixels      = 1 << 20
)

// workPerByte is free, since a large file may take a time in proportion.
const workPerByte = 16

func (f *File) checkCost(maxPixels int) error {
	return cmp.Or(f.checkPixels(maxPixels), f.afford(f.cost, maxPixels))
}

func (f *File) checkPixels(maxPixels int) error {
	if size := f.stored; int64(size.X)*int64(size.Y) > int64(maxPixels) {
		return limit.Of(limit.Pixels, maxPixels).Exceeded("the image has %d×%d pixels", size.X, size.Y)
	}
	return nil
}

// afford reports whether so many pixels pay for a way of decoding f.
func (f *File) afford(c cost, maxPixels int) error {
	size, most := f.stored, limit.Of(limit.Pixels, maxPixels)
	c.work -= workPerByte * int64(len(f.contents))
	what, pixels := "memory", c.memory/memoryPerPixel
	if c.work/workPerPixel > pixels {
		what, pixels = "time", c.work/workPerPixel
	}
	if pixels > int64(max(maxPixels, minPixels)) {
		return most.Exceeded("the way this %d×%d %s is stored takes the %s of %d pixels", size.X, size.Y, f.format.name, what, pixels)
	}
	return nil
}
