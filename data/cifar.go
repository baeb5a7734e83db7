package data

import (
	"fmt"
	"image"
	"slices"
	"strings"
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
	return size > 0 && (size%(tilePixels+1) == 0 || size%(tilePixels+2) == 0)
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
			parts = append(parts, recordPart(d, o.readCIFAR, f))
		}
	}
	if len(batches) > 0 {
		p := recordPart(d, o.readCIFAR, batches...)
		p.role = trainPart
		parts = append(parts, p)
	}
	return parts
}

// readCIFAR reads records of labels and then an image. CIFAR-10 has one label;
// CIFAR-100 has a coarse one and a fine one.
func (o *opener) readCIFAR(d *folder, f *file) ([]item, error) {
	contents, err := f.read(func(size uint64) error { return o.held.Spend(size + size/tilePixels*itemSize) })
	if err != nil {
		return nil, err
	}
	size := tilePixels + 1
	if len(contents)%(size+1) == 0 && (len(contents)%size != 0 || d.files["fine_label_names.txt"] != nil) {
		size++
	}
	if len(contents) == 0 || len(contents)%size != 0 {
		return nil, fmt.Errorf("it is cut off or is not a CIFAR file: its %d bytes are no whole number of records", len(contents))
	}
	var items []item
	for record := range slices.Chunk(contents, size) {
		label, planes := record[size-tilePixels-1], record[size-tilePixels:]
		items = append(items, item{label: int(label), record: func() image.Image { return tile(planes, tileSide, 1) }})
	}
	return items, nil
}
