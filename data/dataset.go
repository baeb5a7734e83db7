package data

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/quern/quern/vision"
)

// A Dataset is a numbered collection of samples of one shape. Its methods are
// called from several goroutines at once.
type Dataset interface {
	Len() int
	Info() Info

	// Label returns sample i's index in Info().Classes, or Unlabelled.
	Label(i int) int

	// Read writes sample i to dst, which has exactly its size. An image is written
	// row by row with each pixel's channels together; any other shape is row-major.
	Read(i int, dst []float32) error
}

var errNoDataset = errors.New("the data set is nil")

// Unlabelled is the label of a sample whose class is not known.
const Unlabelled = -1

// Info describes the samples of a data set. Treat its contents as read-only.
type Info struct {
	Shape      []int              // of one sample; three axes mean an image's channels, height and width
	Classes    []string           // names, by label
	Preprocess *vision.Preprocess // how images were prepared; nil for other data
}

// size returns the number of values in one sample.
func (info Info) size() int {
	n := 1
	for _, d := range info.Shape {
		n *= d
	}
	return n
}

// Subset returns the samples of ds at the given indices, in that order. It panics
// if one is out of range.
func Subset(ds Dataset, indices []int) Dataset {
	for _, i := range indices {
		if i < 0 || i >= ds.Len() {
			panic(fmt.Sprintf("data.Subset: index %d is out of range for %d samples", i, ds.Len()))
		}
	}
	return &subset{ds, slices.Clone(indices)}
}

type subset struct {
	whole   Dataset
	indices []int
}

func (s *subset) Len() int                        { return len(s.indices) }
func (s *subset) Info() Info                      { return s.whole.Info() }
func (s *subset) Label(i int) int                 { return s.whole.Label(s.indices[i]) }
func (s *subset) Read(i int, dst []float32) error { return s.whole.Read(s.indices[i], dst) }

// Split holds out a random fraction of each class. Both parts keep the order of
// ds, and every class keeps at least one sample in rest.
func Split(ds Dataset, fraction float64, seed uint64) (rest, held Dataset, err error) {
	if ds == nil {
		return nil, nil, errNoDataset
	}
	if !(fraction > 0 && fraction < 1) {
		return nil, nil, fmt.Errorf("the fraction to hold out must be between 0 and 1, not %v", fraction)
	}
	byClass := make(map[int][]int)
	for i := range ds.Len() {
		byClass[ds.Label(i)] = append(byClass[ds.Label(i)], i)
	}
	rng := newRand(seed, splitting, 0, 0)
	var kept, taken []int
	for _, label := range slices.Sorted(maps.Keys(byClass)) {
		class := byClass[label]
		rng.Shuffle(len(class), func(i, j int) { class[i], class[j] = class[j], class[i] })
		// Rounding the running total keeps the whole fraction right when classes are small.
		n := int(math.Round(fraction*float64(len(kept)+len(taken)+len(class)))) - len(taken)
		n = min(n, int(math.Ceil(fraction*float64(len(class)))), len(class)-1)
		taken, kept = append(taken, class[:n]...), append(kept, class[n:]...)
	}
	if len(taken) == 0 {
		return nil, nil, fmt.Errorf("%d samples in %d classes are too few to hold any out", ds.Len(), len(byClass))
	}
	slices.Sort(kept)
	slices.Sort(taken)
	return &subset{ds, kept}, &subset{ds, taken}, nil
}

// FileName returns the path of the image file behind sample i, or "" if there is
// none. A file in a zip is named as if the zip were a folder.
func FileName(ds Dataset, i int) string {
	if it := itemOf(ds, i); it != nil && it.file != nil {
		return it.file.path
	}
	return ""
}

// itemOf looks through subsets for the opened image behind sample i. It returns
// nil for other kinds of data.
func itemOf(ds Dataset, i int) *item {
	switch ds := ds.(type) {
	case *subset:
		return itemOf(ds.whole, ds.indices[i])
	case *images:
		return &ds.items[i]
	}
	return nil
}

// Fingerprint returns a short digest of the samples of ds, their order, labels and
// Info, by which a checkpoint recognises its data. It does not depend on where
// files are kept. Opened images are not read again; other data is read once.
func Fingerprint(ds Dataset) (string, error) {
	if ds == nil {
		return "", errNoDataset
	}
	info := ds.Info()
	h := sha256.New()
	if err := json.NewEncoder(h).Encode(info); err != nil {
		return "", err
	}
	values := make([]float32, info.size())
	var buf []byte
	for i := range ds.Len() {
		buf = binary.LittleEndian.AppendUint32(buf[:0], uint32(ds.Label(i)))
		if it := itemOf(ds, i); it != nil {
			buf = binary.LittleEndian.AppendUint32(buf, it.checksum)
		} else {
			if err := ds.Read(i, values); err != nil {
				return "", err
			}
			for _, v := range values {
				buf = binary.LittleEndian.AppendUint32(buf, math.Float32bits(v))
			}
		}
		h.Write(buf)
	}
	return hex.EncodeToString(h.Sum(nil)[:16]), nil
}
