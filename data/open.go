package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/quern/quern/vision"
)

// Options adjust how images are opened. The zero value suits most data.
type Options struct {
	// Test is the path of a separate test set, which replaces any that comes with the data.
	Test string

	// Seed chooses the images to hold out when there is no test set.
	Seed uint64

	// Size is the side of the square that images are resized to. By default, images
	// of one size up to 96 pixels keep it, and others get their median shorter side,
	// but at most 64.
	Size int

	// Channels is 1 or 3. The default is 1 if all training images are grey.
	Channels int

	// Fit says how other aspect ratios are handled. The default is to stretch.
	Fit vision.Fit

	// Preprocess, if set, is used as it is, in place of the three fields above and
	// of normalisation by the training images. Give it an existing model's.
	Preprocess *vision.Preprocess

	// Classes, if set, fixes the classes and their labels, and the data's classes
	// are matched to them by name. Give it an existing model's.
	Classes []string

	// SkipUnreadable leaves out images that cannot be read, with a note for each,
	// instead of returning an [*UnreadableError].
	SkipUnreadable bool

	// Memory is the number of bytes for keeping resized images, by default 1 GiB.
	// Those that do not fit are decoded again whenever they are read.
	Memory int

	// MaxPixels limits one image, by default to [vision.MaxPixels].
	MaxPixels int

	// MaxFileSize limits one file after decompression, by default to 1 GiB.
	MaxFileSize int

	// Progress, if set, is called as images are checked, one call at a time.
	Progress func(done, total int)
}

// Sets are the parts of a data set, prepared alike and with the same classes.
type Sets struct {
	Train Dataset
	Val   Dataset // nil unless the data has both a validation and a test part
	Test  Dataset

	// Notes say, a line each, what was held out, ignored or assumed. Show them to the user.
	Notes []string
}

// Open reads labelled images for training. The path names a folder or zip of class
// folders, with or without train, val and test folders above them, or idx or CIFAR
// files or their folder. Anything ambiguous is an error.
//
// Without a test part, the validation part is the test set; without either, a
// stratified fifth is held out. Normalisation comes from Train alone. Every image
// is decoded once, so that bad files are found before training starts.
func Open(ctx context.Context, path string, opts Options) (*Sets, error) {
	return run(ctx, opts, func(o *opener) (*Sets, error) {
		parts, err := o.locate(path)
		if err != nil {
			return nil, err
		}
		return o.openTraining(parts)
	})
}

// OpenFS is [Open] for the root of a file system, such as an embedded folder.
func OpenFS(ctx context.Context, fsys fs.FS, opts Options) (*Sets, error) {
	return run(ctx, opts, func(o *opener) (*Sets, error) {
		root, err := readFS(fsys)
		if err != nil {
			return nil, err
		}
		parts, err := o.partsOf(root)
		if err != nil {
			return nil, err
		}
		return o.openTraining(parts)
	})
}

// OpenTest reads labelled images to evaluate a model, whose Preprocess and Classes
// opts must give. It takes the same paths as [Open], and sets only Test: to the
// test part, or else the validation part, or else all of the images.
func OpenTest(ctx context.Context, path string, opts Options) (*Sets, error) {
	return run(ctx, opts, func(o *opener) (*Sets, error) {
		part, err := o.locateTest(path)
		if err != nil {
			return nil, err
		}
		l, err := part.list()
		if err != nil {
			return nil, err
		}
		return o.openWhole(l)
	})
}

// OpenUnlabelled reads every image in or below a folder or zip, in the order of
// their paths, which [FileName] returns. It needs opts.Preprocess, and sets only Test.
func OpenUnlabelled(ctx context.Context, path string, opts Options) (*Sets, error) {
	return run(ctx, opts, func(o *opener) (*Sets, error) {
		root, single, err := o.readPath(path)
		if err != nil {
			return nil, err
		}
		l := &listing{path: path, items: root.appendImages(nil, Unlabelled)}
		if single != nil || len(l.items) == 0 {
			return nil, fmt.Errorf("%q is not a folder or zip that holds images", path)
		}
		return o.openWhole(l)
	})
}

// An opener holds the state of one call that opens data.
type opener struct {
	Options
	ctx       context.Context
	notes     []string
	archives  []io.Closer
	streaming bool // images will be read again later
}

func run(ctx context.Context, opts Options, open func(*opener) (*Sets, error)) (*Sets, error) {
	if min(opts.Size, opts.Memory, opts.MaxPixels, opts.MaxFileSize) < 0 {
		return nil, errors.New("the image size and the limits cannot be negative")
	}
	if p := opts.Preprocess; p != nil && opts.Size != 0 && (p.Height != opts.Size || p.Width != opts.Size) {
		return nil, fmt.Errorf("size %d differs from the %d×%d of the given preprocessing", opts.Size, p.Width, p.Height)
	}
	opts.Memory = cmp.Or(opts.Memory, 1<<30)
	opts.MaxPixels = cmp.Or(opts.MaxPixels, vision.MaxPixels)
	opts.MaxFileSize = cmp.Or(opts.MaxFileSize, 1<<30)

	o := &opener{Options: opts, ctx: ctx}
	sets, err := open(o)
	if err != nil || !o.streaming { // otherwise the zips close when the sets are collected
		for _, a := range o.archives {
			_ = a.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	sets.Notes = o.notes
	return sets, nil
}

func (o *opener) note(format string, args ...any) {
	o.notes = append(o.notes, fmt.Sprintf(format, args...))
}

func (o *opener) openTraining(parts []part) (*Sets, error) {
	parts, err := o.arrange(parts)
	if err != nil {
		return nil, err
	}
	lists := make([]*listing, len(parts))
	for i, p := range parts {
		if lists[i], err = p.list(); err != nil {
			return nil, err
		}
	}
	if err := lists[0].checkClasses(); err != nil {
		return nil, err
	}
	all, loaded, err := o.load(lists)
	if err != nil {
		return nil, err
	}
	if err := lists[0].checkClasses(); err != nil { // skipping may have emptied one
		return nil, err
	}

	sets := &Sets{Train: loaded[0], Test: loaded[len(loaded)-1]}
	switch len(loaded) {
	case 1:
		if sets.Train, sets.Test, err = Split(loaded[0], 0.2, o.Seed); err != nil {
			return nil, fmt.Errorf("%q has no test set, and %w", parts[0].path, err)
		}
		o.note("no test set: held out a stratified fifth, %d of %d images", sets.Test.Len(), loaded[0].Len())
	case 3:
		sets.Val = loaded[1]
	}
	if o.Preprocess == nil {
		all.normalizeBy(sets.Train)
	}
	return sets, nil
}

// arrange returns the parts to train with: training, then validation and test as far as they exist.
func (o *opener) arrange(parts []part) ([]part, error) {
	switch first := parts[0]; {
	case len(parts) > 1 && first.role != trainPart:
		return nil, fmt.Errorf("%q and %q have no training part beside them", first.path, parts[1].path)
	case first.role > trainPart:
		o.note("training on %q, since there is no training part", first.path)
	}
	last := parts[len(parts)-1]
	if o.Test == "" {
		if len(parts) > 1 && last.role == valPart {
			o.note("no test set: testing on %q", last.path)
		}
		return parts, nil
	}
	if len(parts) > 1 && last.role == testPart {
		o.note("ignored %q, since another test set was given", last.path)
		parts = parts[:len(parts)-1]
	}
	test, err := o.locateTest(o.Test)
	return append(slices.Clip(parts), test), err
}

func (o *opener) locateTest(path string) (part, error) {
	parts, err := o.locate(path)
	if err != nil {
		return part{}, err
	}
	last := parts[len(parts)-1]
	if last.role == trainPart || last.role == valPart {
		o.note("no test part: testing on %q", last.path)
	}
	return last, nil
}

func (o *opener) openWhole(l *listing) (*Sets, error) {
	if o.Preprocess == nil {
		return nil, errors.New("images for an existing model need its preprocessing: set Options.Preprocess")
	}
	_, loaded, err := o.load([]*listing{l})
	if err != nil {
		return nil, err
	}
	return &Sets{Test: loaded[0]}, nil
}
