package vision

import "image"

// readYCbCr converts row y of a JPEG or a lossy WebP. Where two pixels share a
// colour sample, it interpolates as libjpeg and libwebp do. Repeating the sample,
// as image.YCbCr does, would show a network other pixels than Python showed it.
func (r *rowReader) readYCbCr(m *image.YCbCr, y int) {
	if m.Rect.Min.X < 0 || m.Rect.Min.Y < 0 { // there, image.YCbCr spaces its samples unevenly
		for x := range m.Rect.Dx() {
			r.pixels[x] = overWhite(m.YCbCrAt(m.Rect.Min.X+x, m.Rect.Min.Y+y).RGBA())
		}
		return
	}
	shiftX, shiftY := chromaShift(m.SubsampleRatio)
	across, down := newChromaAxis(m.Rect.Min.X, m.Rect.Max.X, shiftX), newChromaAxis(m.Rect.Min.Y, m.Rect.Max.Y, shiftY)

	// Blend two rows, with Cb in the low half of a word and Cr in the high half.
	r.chroma = grow(r.chroma, across.last+1)
	chroma := r.chroma
	near, far := down.nearest(y)
	cb0, cr0 := m.Cb[near*m.CStride:][:len(chroma)], m.Cr[near*m.CStride:][:len(chroma)]
	cb1, cr1 := m.Cb[far*m.CStride:][:len(chroma)], m.Cr[far*m.CStride:][:len(chroma)]
	for i := range chroma {
		chroma[i] = 3*(uint32(cb0[i])|uint32(cr0[i])<<16) + (uint32(cb1[i]) | uint32(cr1[i])<<16)
	}

	row := r.pixels
	lumas := m.Y[y*m.YStride:][:len(row)]
	if shiftX != 1 {
		for x, luma := range lumas {
			row[x] = fromYCbCr(luma, 4*chroma[(x+across.phase)>>(shiftX&3)])
		}
		return
	}
	// Two pixels lie between neighbouring samples, and at most one beyond each end.
	last := len(row) - 1
	row[0], row[last] = fromYCbCr(lumas[0], 4*chroma[0]), fromYCbCr(lumas[last], 4*chroma[across.last])
	x, left := 1-across.phase, chroma[0]
	for _, right := range chroma[1:] {
		pair, l := row[x:x+2], lumas[x:x+2]
		pair[0], pair[1] = fromYCbCr(l[0], 3*left+right), fromYCbCr(l[1], left+3*right)
		x, left = x+2, right
	}
}

// fromYCbCr converts a luma and sixteen times a Cb and a Cr.
func fromYCbCr(luma byte, both uint32) pixel {
	const ones = 1 | 1<<16 | 1<<32
	both += 0x8_0008
	sum := (cbShares[byte(both>>4)]+crShares[byte(both>>20)])>>16 + pixel(luma)*ones
	// Each level is 256 too high, so bit 8 says that it is in range, and bit 9 above.
	return sum&(sum>>8&ones*0xff) | sum>>9&ones*0xff
}

// These hold what Cb and Cr add to a pixel by JFIF's conversion, above 16 more bits
// for the fraction of green, to which both add.
var cbShares, crShares = func() (cb, cr [256]pixel) {
	const half = 1 << 15
	for i := range 256 {
		c := int64(i - 128)
		cb[i] = pixel(256<<16 + half - 22554*c + (256+(116130*c+half)>>16)<<48)
		cr[i] = pixel(-46802*c + (256+(91881*c+half)>>16)<<32)
	}
	return cb, cr
}()

// A chromaAxis maps pixels to colour samples along one direction.
type chromaAxis struct {
	shift int // 1<<shift pixels share a sample
	phase int // how many of the first sample's pixels lie before the image
	last  int
}

func newChromaAxis(lo, hi, shift int) chromaAxis {
	return chromaAxis{shift, lo - lo>>shift<<shift, (hi-1)>>shift - lo>>shift}
}

// nearest returns the sample of pixel i and the one that gets a quarter of the weight.
func (a chromaAxis) nearest(i int) (near, far int) {
	i += a.phase
	near = i >> (a.shift & 3)
	if a.shift != 1 {
		return near, near
	}
	return near, min(max(near+i&1*2-1, 0), a.last)
}

// chromaShift returns the base-2 logarithm of the subsampling, across and down.
func chromaShift(ratio image.YCbCrSubsampleRatio) (x, y int) {
	switch ratio {
	case image.YCbCrSubsampleRatio422:
		return 1, 0
	case image.YCbCrSubsampleRatio420:
		return 1, 1
	case image.YCbCrSubsampleRatio440:
		return 0, 1
	case image.YCbCrSubsampleRatio411:
		return 2, 0
	case image.YCbCrSubsampleRatio410:
		return 2, 1
	default:
		return 0, 0
	}
}
