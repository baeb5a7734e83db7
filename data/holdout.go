package data

import (
	"context"
	"errors"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/quern/quern/internal/work/meta"
)

// Seen says which images a model was trained on, and which were held out to test it, by
// checksums of their files. It is saved with the model, and [Options] take it.
type Seen = meta.Seen

const (
	heldOutShare = 0.2
	maxSeen      = 2 << 20 // more images would not fit a model file's header
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// identify gives an image an identity that does not depend on its name, its class or the size
// that it is opened at. Model files hold these. With 40 bits, chance matches are rare in a million.
func (it *item) identify(contents []byte) {
	if it.identity == 0 { // an image that is decoded again may be read by several goroutines
		it.identity = mix(uint64(crc32.ChecksumIEEE(contents))<<32|uint64(crc32.Checksum(contents, castagnoli)))>>24 | 1
	}
}

// HoldOut is [Split] for images that come and go. Each opened image's contents and the seed
// decide its side, so it stays there. The price is that the fraction is met only on average.
// A class that would be held out whole is not held out at all. Identical images share a side, and
// so does each group of [Columns.Group]; groups are taken until the fraction is met.
//
// It holds out nothing that the model of [Options.Seen] was trained on. Other data than opened
// images, and a set so small that nothing is held out, go to Split.
func HoldOut(ds Dataset, fraction float64, seed uint64) (rest, held Dataset, err error) {
	return holdOut(ds, fraction, seed, holding, nil)
}

// holdOut takes the images with the given identities first.
func holdOut(ds Dataset, fraction float64, seed uint64, p purpose, before map[uint64]bool) (rest, held Dataset, err error) {
	if Empty(ds) || !(fraction > 0 && fraction < 1) || itemOf(ds, 0) == nil {
		return Split(ds, fraction, seed) // which says what is wrong
	}
	s, _ := origin(ds, 0)
	d := newDivision(ds)
	for _, bundle := range d.bundles {
		d.set(bundle, !d.has(bundle, s.trained) && (d.has(bundle, before) || !s.grouped && d.draw(bundle, seed, p) < fraction))
	}
	if d.keepClasses(); s.grouped {
		if err := d.fill(fraction, seed, p); err != nil {
			return nil, nil, err
		}
	}
	switch rest, held = d.sides(); {
	case held.Len() > 0:
		return rest, held, nil
	case Unseen(ds).Len() < ds.Len():
		return nil, nil, errors.New("the starting model was trained on too many of the images to hold any out: give a set of others")
	}
	return Split(ds, fraction, seed)
}

func partition(ds Dataset, test func(i int) bool) (no, yes *subset) {
	no, yes = &subset{whole: ds}, &subset{whole: ds}
	for i := range ds.Len() {
		side := no
		if test(i) {
			side = yes
		}
		side.indices = append(side.indices, i)
	}
	return no, yes
}

// holdOutFifth is HoldOut for a test set, with the sides that the starting model knows.
func (o *opener) holdOutFifth(s *images, all Dataset) (rest, held Dataset, err error) {
	if o.Version1 {
		rest, held, err = Split(all, heldOutShare, o.Seed)
	} else {
		rest, held, err = holdOut(all, heldOutShare, o.Seed, holdingTest, s.heldOut)
	}
	if err != nil {
		return nil, nil, err
	}
	addIdentities(s.heldOut, held)
	o.note("no test set: held out %d of %d images", held.Len(), all.Len())
	return rest, held, nil
}

// leaveOutSeen returns a given test set without what the starting model was trained on.
func (o *opener) leaveOutSeen(test Dataset) (Dataset, error) {
	unseen := Unseen(test)
	if unseen.Len() == 0 {
		return nil, errors.New("the starting model was trained on all of the test images: give another test set")
	}
	if n := test.Len() - unseen.Len(); n > 0 {
		o.note("left out %d test images that the starting model was trained on", n)
	}
	return unseen, nil
}

// recall notes what the model that the images were opened for has seen. A file of version 1
// does not say. But it was trained on what Split left of them, if it is normalised by just that.
func (s *images) recall(ctx context.Context, seen *Seen, all Dataset, seed uint64) {
	s.trained, s.heldOut = map[uint64]bool{}, map[uint64]bool{}
	if seen != nil {
		s.trained, s.heldOut = seen.Trained.Set(), seen.HeldOut.Set()
		return
	}
	if s.prepare.Mean == nil {
		return
	}
	labels := Labels(all)
	if itemOf(all, 0).file != nil { // that release sorted all folders as text
		names := slices.Sorted(slices.Values(s.classes))
		for i, label := range labels {
			if label != Unlabelled {
				labels[i], _ = slices.BinarySearch(names, s.classes[label])
			}
		}
	}
	for _, seed := range []uint64{seed, 0, 1, 2, 3, 42} {
		rest, held, err := splitBy(all, labels, heldOutShare, seed)
		if err != nil {
			return
		}
		if s.normalises(ctx, rest) {
			addIdentities(s.trained, rest)
			addIdentities(s.heldOut, held)
			return
		}
	}
}

func addIdentities(to map[uint64]bool, ds Dataset) {
	for i := range ds.Len() {
		if it := itemOf(ds, i); it != nil {
			to[it.identity] = true
		}
	}
}

// Unseen returns the samples of ds that the model it was opened for, with [Options.Seen], was
// not trained on.
func Unseen(ds Dataset) Dataset {
	unseen, _ := partition(orEmpty(ds), func(i int) bool {
		s, i := origin(ds, i)
		return s != nil && s.trained[s.items[i].identity]
	})
	return unseen
}

// SeenIn returns what a model has seen once it is trained on ds, which includes what its
// starting model had seen. It is nil unless ds holds opened images, is a subset of such, or is
// their whole [Embeddings].
func SeenIn(ds Dataset) *Seen {
	if Empty(ds) {
		return nil
	}
	switch e := ds.(type) {
	case Embeddings:
		return e.Seen
	case *Embeddings:
		return e.Seen
	}
	s, _ := origin(ds, 0)
	if s == nil || len(s.trained)+len(s.heldOut)+ds.Len() > maxSeen {
		return nil
	}
	trained := maps.Clone(s.trained)
	addIdentities(trained, ds)
	return &Seen{Trained: meta.NewChecksums(maps.Keys(trained)), HeldOut: meta.NewChecksums(maps.Keys(s.heldOut))}
}
