package data

import (
	"fmt"
	"image"
	"slices"
	"strings"
)

// A CIFAR record is its labels, then the red, green and blue planes of one image.
// CIFAR-10 has one label; CIFAR-100 has a coarse one and a fine one.
const (
	cifarSide   = 32
	cifarPlane  = cifarSide * cifarSide
	cifarPixels = 3 * cifarPlane
)

// isCIFAR tells CIFAR files from other .bin files: by their size, or by an
// official name, so that a cut-off file is reported instead of passed over.
func isCIFAR(f *file) bool {
	if f.image || extension(f.name) != ".bin" {
		return false
	}
	if isTrainingBatch(f) || slices.Contains([]string{"test_batch.bin", "train.bin", "test.bin"}, f.name) {
		return true
	}
	r, size, err := f.open()
	if err != nil {
		return false
	}
	_ = r.Close()
	return size > 0 && (size%(cifarPixels+1) == 0 || size%(cifarPixels+2) == 0)
}

func isTrainingBatch(f *file) bool { return strings.HasPrefix(f.name, "data_batch") }

func (o *opener) cifarParts(d *folder) []part {
	var parts []part
	var batches []*file
	for _, f := range sorted(d.files) {
		switch {
		case !isCIFAR(f):
		case isTrainingBatch(f):
			batches = append(batches, f)
		default:
			parts = append(parts, o.cifarPart(d, f))
		}
	}
	if len(batches) > 0 {
		p := o.cifarPart(d, batches...)
		p.role = trainPart
		parts = append(parts, p)
	}
	return parts
}

func (o *opener) cifarPart(d *folder, files ...*file) part {
	return part{roleOf(files[0].name), files[0].path, func() (*listing, error) { return o.listCIFAR(d, files) }}
}

func (o *opener) listCIFAR(d *folder, files []*file) (*listing, error) {
	l := &listing{path: files[0].path}
	for _, f := range files {
		contents, err := f.read(o.MaxFileSize, nil)
		if err != nil {
			return nil, errAt(f.path, err)
		}
		size := cifarPixels + 1
		if len(contents)%(size+1) == 0 && (len(contents)%size != 0 || d.files["fine_label_names.txt"] != nil) {
			size++
		}
		if len(contents) == 0 || len(contents)%size != 0 {
			return nil, fmt.Errorf("%q is cut off or is not a CIFAR file: its %d bytes are no whole number of records", f.path, len(contents))
		}
		for record := range slices.Chunk(contents, size) {
			label, planes := record[size-cifarPixels-1], record[size-cifarPixels:]
			l.items = append(l.items, item{label: int(label), record: func() image.Image { return cifarImage(planes) }})
		}
	}
	return l, l.nameClasses(d)
}

func cifarImage(planes []byte) image.Image {
	m := image.NewRGBA(image.Rect(0, 0, cifarSide, cifarSide))
	for i := range cifarPlane {
		px := m.Pix[4*i : 4*i+4]
		px[0], px[1], px[2], px[3] = planes[i], planes[cifarPlane+i], planes[2*cifarPlane+i], 0xff
	}
	return m
}
