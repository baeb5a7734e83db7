package imagefile

import (
	"bufio"
	"errors"
	"hash/crc32"
	"image"
	"io"

	"github.com/klauspost/compress/flate"

	"github.com/quern/quern/internal/metal/ints"
)

// A pass is a grid of an image's pixels: where it starts, and its steps.
type pass struct{ x, y, dx, dy int }

var (
	onePass = []pass{{0, 0, 1, 1}}
	adam7   = []pass{{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4}, {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}}
)

// decodePNG reads chunks until it has the last row. What follows that does not matter.
func decodePNG(chunks io.Reader, r *raster, passes []pass) (image.Image, error) {
	data := &pngData{r: bufio.NewReader(chunks)}
	stream := bufio.NewReaderSize(data, bufferSize)
	if _, err := stream.Discard(2); err != nil { // zlib's header. Its checksum would only repeat the chunks'
		return nil, err
	}
	z, height, pixel := flate.NewReader(stream), r.image.Bounds().Dy(), r.rowBytes(r.samples)
	for _, p := range passes {
		n := ints.CeilDiv(r.width-p.x, p.dx)
		row, above := make([]byte, 1+r.rowBytes(n*r.samples)), make([]byte, 1+r.rowBytes(n*r.samples))
		for y := p.y; y < height && n > 0; y += p.dy {
			if _, err := io.ReadFull(z, row); err != nil {
				return nil, err
			}
			if err := unfilter(row[0], row[1:], above[1:], pixel); err != nil {
				return nil, err
			}
			r.put(run{p.x, y, n, p.dx}, row[1:])
			row, above = above, row
		}
	}
	if _, _ = io.CopyN(io.Discard, data, data.left); data.err == errChecksum { //nolint:errorlint // it is never wrapped
		return nil, data.err
	}
	return r.image, nil
}

// pngData reads the contents of IDAT chunks, and checks each as soon as it has been read.
type pngData struct {
	r    *bufio.Reader
	left int64 // of the present chunk
	sum  uint32
	err  error
}

func (d *pngData) Read(p []byte) (n int, err error) {
	for d.err == nil && d.left == 0 {
		d.err = d.next()
	}
	if d.err != nil {
		return 0, d.err
	}
	n, d.err = d.r.Read(p[:min(int64(len(p)), d.left)])
	d.left, d.sum = d.left-int64(n), crc32.Update(d.sum, crc32.IEEETable, p[:n])
	if d.left == 0 {
		if sum, err := d.r.Peek(4); err == nil && be.Uint32(sum) != d.sum {
			d.err = errChecksum
			return 0, d.err
		}
		_, d.err = d.r.Discard(4)
	}
	return n, nil
}

// next enters the next chunk if it has data, and otherwise passes it.
func (d *pngData) next() error {
	head, err := d.r.Peek(8)
	if err != nil || string(head[4:]) == "IEND" {
		return io.ErrUnexpectedEOF
	}
	skip := 8 + int64(be.Uint32(head)) + 4
	if string(head[4:]) == "IDAT" && be.Uint32(head) != 0 {
		d.left, d.sum, skip = int64(be.Uint32(head)), crc32.ChecksumIEEE(head[4:]), 8
	}
	_, err = d.r.Discard(side(skip))
	return err
}

// unfilter adds to each byte its prediction from the pixels to the left and above, which have n bytes.
func unfilter(filter byte, row, above []byte, n int) error {
	const none, sub, up, average, paeth = 0, 1, 2, 3, 4
	switch filter {
	case none:
	case sub:
		add(row[n:], row)
	case up:
		add(row, above)
	case average:
		for i, b := range above[:n] {
			row[i] += b / 2
		}
		left, above := row[:len(row)-n], above[n:len(row)]
		for i, rest := 0, row[n:]; i < len(rest); i++ {
			rest[i] += byte((uint(left[i]) + uint(above[i])) / 2)
		}
	case paeth:
		add(row[:n], above)
		addPaeth(row[n:], row, above[n:], above)
	default:
		return errors.New("a row has an unknown filter")
	}
	return nil
}

func add(row, to []byte) {
	to = to[:len(row)]
	for i := range row {
		row[i] += to[i]
	}
}

// addPaeth adds whichever neighbour is nearest to left + above - corner. It picks without
// branches, which a photograph would have mispredicted half of the time.
func addPaeth(row, left, above, corner []byte) {
	left, above, corner = left[:len(row)], above[:len(row)], corner[:len(row)]
	for i := range row {
		a, b, c := int(left[i]), int(above[i]), int(corner[i])
		lo, hi, threshold := min(a, b), max(a, b), 3*c-a-b
		if hi <= threshold {
			c = lo
		}
		if threshold <= lo {
			c = hi
		}
		row[i] += byte(c)
	}
}
