package jpeg

import (
	"image"

	"github.com/quern/quern/internal/metal/ints"
	"github.com/quern/quern/internal/simd"
)

// A Ratio says that so many samples cover so many pixels, which are no fewer.
type Ratio struct{ Samples, Pixels int }

// A Plane holds the latest rows of one component.
type Plane struct {
	Width, Height int   // in samples
	Across, Down  Ratio // of its samples to the shrunk image's pixels

	// Row y starts at Pix[y*Stride], modulo the length of Pix.
	Pix    []byte
	Stride int

	block  image.Point // samples from a block
	blocks int         // in a row, with padding
	rows   int         // of blocks, in a band
	pitch  int         // from one frequency's coefficients to the next's
	held   int         // rows of samples in Pix
	dct    simd.DCT
	reused []byte
}

// shape lays out the plane of a component, which is to hold so many bands.
func (p *Plane) shape(f *Frame, c *component, shrink image.Point, bands int) {
	p.block.X, p.Across = blockSide(c.h, f.h, shrink.X)
	p.block.Y, p.Down = blockSide(c.v, f.v, shrink.Y)
	p.Width, p.Height = ints.CeilDiv(f.Width*c.h*p.block.X, 8*f.h), ints.CeilDiv(f.Height*c.v*p.block.Y, 8*f.v)
	p.blocks, p.rows = wholeVectors(f.across()*c.h), c.v
	p.pitch = (p.blocks*p.rows+31)&^31 | 32 // an odd number of cache lines
	p.Stride, p.held = p.blocks*p.block.X, bands*p.rows*p.block.Y
}

// blockSide returns how many samples to make of a block along one axis. A subsampled
// component is shrunk less, so that it need not be enlarged again.
func blockSide(factor, most, shrink int) (side int, r Ratio) {
	for side = 8 / shrink; side < 8 && 2*factor <= most; {
		side, factor = 2*side, 2*factor
	}
	if most%factor == 0 {
		return side, Ratio{1, most / factor}
	}
	return side, Ratio{factor, most}
}

// coefficients returns how many a band has, with a place for those that are not wanted.
func (p *Plane) coefficients() int { return (p.block.X*p.block.Y + 1) * p.pitch }

// wanted yields the coefficients that the plane is made of: the number of each in zigzag
// order, and where a band's first block has it.
func (p *Plane) wanted(yield func(k, place int) bool) {
	for k, at := range zigzag {
		if u, v := int(at%8), int(at/8); u < p.block.X && v < p.block.Y && !yield(k, (u*p.block.Y+v)*p.pitch) {
			return
		}
	}
}

func (p *Plane) transform(band int, coefficients []int16) {
	for row := range p.rows {
		y := (band*p.rows + row) * p.block.Y % p.held
		p.dct.Inverse(p.Pix[y*p.Stride:], p.Stride, coefficients[row*p.blocks:], p.pitch, p.blocks)
	}
}
