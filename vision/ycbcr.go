package vision

import "image"

// readYCbCr converts row y of a JPEG or a lossy WebP. Where two pixels share a
// colour sample, it interpolates as libjpeg and libwebp do. Repeating the sample,
// as image.YCbCr does, would show a network other pixels than Python showed it.
func (r *rowReader) readYCbCr(m *image.YCbCr, y int) {
	if m.Rect.Min.X < 0 || m.Rect.Min.Y < 0 { // there, image.YCbCr spaces its samples unevenly
		for x := range m.Rect.Dx() {
			*(*[3]byte)(r.buf[3*x:]) = overWhite(m.YCbCrAt(m.Rect.Min.X+x, m.Rect.Min.Y+y).RGBA())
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

	buf := r.buf
	for x, luma := range m.Y[y*m.YStride:][:m.Rect.Dx()] {
		near, far := across.nearest(x)
		both := (3*chroma[near] + chroma[far] + 0x8_0008) >> 4
		cb, cr, l := int32(both&0xff)-128, int32(both>>16)-128, int32(luma)<<16+1<<15

		// JFIF's conversion, in 16-bit fixed point.
		px := buf[3*x : 3*x+3]
		px[0] = clampByte((l + 91881*cr) >> 16)
		px[1] = clampByte((l - 22554*cb - 46802*cr) >> 16)
		px[2] = clampByte((l + 116130*cb) >> 16)
	}
}

func clampByte(v int32) byte { return byte(min(max(v, 0), 255)) }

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
