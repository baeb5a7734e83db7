//go:build ignore

// Cut writes the sample: the first 300 training and 100 test images of each class,
// in their original order. Its argument is the folder of Fashion-MNIST's gzipped
// idx files, which Debian's dataset-fashion-mnist package installs.
package main

import (
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/quern/quern/internal/files/atomicfile"
)

const (
	imageHeader, labelHeader = 16, 8
	imageSize                = 28 * 28
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: go run cut.go FOLDER")
	}
	if err := errors.Join(cut(os.Args[1], "train", 300), cut(os.Args[1], "t10k", 100)); err != nil {
		log.Fatal(err)
	}
}

func cut(folder, set string, perClass int) error {
	imageName, labelName := set+"-images-idx3-ubyte.gz", set+"-labels-idx1-ubyte.gz"
	images, err := read(filepath.Join(folder, imageName))
	if err != nil {
		return err
	}
	labels, err := read(filepath.Join(folder, labelName))
	if err != nil {
		return err
	}

	keptImages, keptLabels := slices.Clone(images[:imageHeader]), slices.Clone(labels[:labelHeader])
	var counts [256]int
	for i, label := range labels[labelHeader:] {
		if counts[label]++; counts[label] <= perClass {
			keptImages = append(keptImages, images[imageHeader+i*imageSize:][:imageSize]...)
			keptLabels = append(keptLabels, label)
		}
	}
	count := uint32(len(keptLabels) - labelHeader)
	binary.BigEndian.PutUint32(keptImages[4:], count)
	binary.BigEndian.PutUint32(keptLabels[4:], count)
	return errors.Join(write(imageName, keptImages), write(labelName, keptLabels))
}

func read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r, err := gzip.NewReader(f)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func write(name string, contents []byte) error {
	return atomicfile.Write(filepath.Join("fashion", name), func(w io.Writer) error {
		z := gzip.NewWriter(w)
		_, err := z.Write(contents)
		return errors.Join(err, z.Close())
	})
}
