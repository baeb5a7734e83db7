package data

import "image"

// A recordReader reads a file of many labelled images, which lies in folder d.
type recordReader func(d *folder, f *file) ([]item, error)

// recordPart joins files of one format.
func recordPart(d *folder, read recordReader, files ...*file) part {
	return part{roleOf(files[0].name), files[0].path, func() (*listing, error) {
		l := &listing{path: files[0].path}
		for _, f := range files {
			items, err := read(d, f)
			if err != nil {
				return nil, errAt(f.path, err)
			}
			l.items = append(l.items, items...)
		}
		return l, l.nameClasses(d)
	}}
}

// recordBytes returns the pixels of a record's image.
func recordBytes(img image.Image) []byte {
	if grey, ok := img.(*image.Gray); ok {
		return grey.Pix
	}
	return img.(*image.RGBA).Pix
}

// CIFAR and SVHN store an image as square planes of red, green and blue.
const (
	tileSide   = 32
	tilePlane  = tileSide * tileSide
	tilePixels = 3 * tilePlane
)

// tile interleaves planes in which a step down or across has the given length.
func tile(planes []byte, down, across int) image.Image {
	m := image.NewRGBA(image.Rect(0, 0, tileSide, tileSide))
	for i := range tilePlane {
		px, at := m.Pix[4*i:4*i+4], i/tileSide*down+i%tileSide*across
		px[0], px[1], px[2], px[3] = planes[at], planes[tilePlane+at], planes[2*tilePlane+at], 0xff
	}
	return m
}
