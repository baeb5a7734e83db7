package data

import (
	"errors"
	"fmt"
	"image"
	"io"
	"slices"
	"strings"

	"github.com/quern/quern/internal/files/element"
	"github.com/quern/quern/internal/files/matfile"
)

// isSVHN goes by the official names, since other MAT files often lie beside images.
func isSVHN(f *file) bool { return strings.HasSuffix(strings.ToLower(f.name), "_32x32.mat") }

// svhnParts joins the files of each role. The extra images, seven times as many as
// the training images, have none, and so are used only on request.
func (o *opener) svhnParts(d *folder) []part {
	var byRole [testPart + 1][]*file
	all := slices.DeleteFunc(sorted(d.files), func(f *file) bool { return !isSVHN(f) })
	for _, f := range all {
		if r := roleOf(f.name); r != unnamedPart || len(all) == 1 {
			byRole[r] = append(byRole[r], f)
		} else {
			o.note("ignored %q: to train on it too, rename it to %q", f.path, "train_"+f.name)
		}
	}
	var parts []part
	for _, files := range byRole {
		if len(files) > 0 {
			parts = append(parts, recordPart(d, o.readSVHN, files...))
		}
	}
	return parts
}

// readSVHN reads a MAT file with the images in X, 32×32×3×N, and their digits in y.
func (o *opener) readSVHN(_ *folder, f *file) ([]item, error) {
	r, size, err := f.open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	var pixels []byte
	var digits []float32
	err = matfile.Walk(r, size, func(v matfile.Variable) (err error) {
		switch {
		case v.Name != "X" && v.Name != "y":
		case v.Other != "":
			err = fmt.Errorf("%s is a %s array, not plain numbers", v.Name, v.Other)
		case v.Name == "X":
			pixels, err = o.readSVHNPixels(v)
		default:
			if err = o.held.Spend(uint64(v.Len) * (4 + itemSize)); err == nil {
				digits = make([]float32, v.Len)
				err = v.Values.Convert(digits)
			}
		}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case pixels == nil || digits == nil:
		return nil, errors.New("not SVHN's cropped digits: the MAT file needs images in X and labels in y")
	case len(pixels) != len(digits)*tilePixels:
		return nil, fmt.Errorf("its X has %d images, but y has %d labels", len(pixels)/tilePixels, len(digits))
	case slices.Contains(digits, 0) && slices.Contains(digits, 10):
		return nil, errors.New("y has both 0 and 10, which in SVHN stands for 0")
	}

	items := make([]item, len(digits))
	for i, digit := range digits {
		if !(digit >= 0 && digit <= 10) || digit != float32(int(digit)) {
			return nil, fmt.Errorf("label %d in y is %v, not a whole number from 0 to 10", i+1, digit)
		}
		items[i] = item{label: int(digit) % 10, record: func() image.Image { return tile(pixels[i*tilePixels:], 1, tileSide) }}
	}
	return items, nil
}

func (o *opener) readSVHNPixels(v matfile.Variable) ([]byte, error) {
	// MATLAB drops the last axis of a single image.
	if rank := len(v.Shape); rank < 3 || rank > 4 || !slices.Equal(v.Shape[:3], []int{tileSide, tileSide, 3}) {
		return nil, fmt.Errorf("its X has shape %v, not SVHN's 32×32×3×N", v.Shape)
	}
	if v.Values.Type != (element.Type{Class: element.Unsigned, Size: 1}) {
		return nil, errors.New("its X is not stored as bytes: convert it to uint8")
	}
	if err := o.held.Spend(uint64(v.Len)); err != nil {
		return nil, err
	}
	pixels := make([]byte, v.Len)
	_, err := io.ReadFull(v.Values, pixels)
	return pixels, err
}
