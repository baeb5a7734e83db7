package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/atomicfile"
	"github.com/quern/quern/internal/program"
)

// A row is one way to train and measure.
type row struct {
	name    string
	measure func(context.Context, trial) ([]figure, error)
}

// A trial is a row's run with one seed.
type trial struct {
	seed   uint64
	folder string // its own, for checkpoints and the model; those of the seed's other rows lie beside it
}

// A lab runs an experiment as the flags ask.
type lab struct {
	experiment
	*program.Run
	epochs               int
	only, test, backbone string

	fingerprints []string // of the data that the plan has opened
}

// wants reports whether -rows leaves a row in.
func (l *lab) wants(name string) bool {
	return l.only == "" || slices.Contains(strings.Split(l.only, ","), name)
}

// uses records the experiment's data, so that results for other data are not taken for its own.
func (l *lab) uses(sets ...data.Dataset) error {
	for _, set := range sets {
		fingerprint, err := data.Fingerprint(set)
		if err != nil {
			return err
		}
		l.fingerprints = append(l.fingerprints, fingerprint)
	}
	return nil
}

// open returns the images, and the networks' inputs: the same, or their features from -backbone.
func (l *lab) open(ctx context.Context, opts data.Options, takesBackbone bool) (images, inputs *data.Sets, err error) {
	if takesBackbone != (l.backbone != "") {
		return nil, nil, errors.New("triplet-unseen needs a -backbone, and only it and the domain experiments take one")
	}
	opts.Test = l.test
	if images, inputs, err = l.OpenThrough(ctx, l.backbone, opts); err != nil {
		return nil, nil, err
	}
	return images, inputs, l.uses(inputs.Train, inputs.Test)
}

// run measures each row with each seed.
func (l *lab) run(ctx context.Context, r *program.Run) (results tables, err error) {
	if l.Run = r; l.seeds < 1 || l.epochs < 0 {
		return nil, errors.New("-seeds and -epochs must be at least 1")
	}
	rows, err := l.plan(ctx, l)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, row := range rows {
		names = append(names, row.name)
	}
	for name := range strings.SplitSeq(l.only, ",") {
		if l.only != "" && !slices.Contains(names, name) {
			return nil, fmt.Errorf("there is no row %q: -rows takes any of %s", name, strings.Join(names, ","))
		}
	}
	rows = slices.DeleteFunc(rows, func(r row) bool { return !l.wants(r.name) })

	root := l.Out
	if root == "" {
		if root, err = os.MkdirTemp("", "quern-experiment-"); err != nil {
			return nil, err
		}
		defer os.RemoveAll(root)
	}
	for i := range uint64(l.seeds) {
		for _, row := range rows {
			seed := l.Seed + i
			figures, err := l.measure(ctx, row, trial{seed, filepath.Join(root, fmt.Sprint("seed-", seed), row.name)})
			if errors.Is(err, context.Canceled) && l.Out != "" {
				return nil, errors.New("interrupted: the same command continues")
			} else if err != nil {
				return nil, fmt.Errorf("%s, seed %d: %w", row.name, seed, err)
			}
			results.add(l.name, row.name, figures)
		}
	}
	results[0].against = l.against
	return results, nil
}

// A record is what a finished trial leaves in its folder.
type record struct {
	Settings string
	Figures  []figure
}

// measure returns a trial's figures: from its record, or else by running it.
func (l *lab) measure(ctx context.Context, row row, t trial) ([]figure, error) {
	path := filepath.Join(t.folder, "figures.json")
	settings := fmt.Sprintf("%s, -epochs %d, -seed %d, data %s", l.name, l.epochs, l.Seed, l.fingerprints)
	if text, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		var kept record
		if err := cmp.Or(err, json.Unmarshal(text, &kept)); err != nil || len(kept.Figures) == 0 {
			return nil, fmt.Errorf("%s is unreadable or damaged: remove it, or choose another -out", path)
		}
		if kept.Settings != settings {
			return nil, fmt.Errorf("%s is from another experiment, -data, -epochs or -seed: choose another -out", path)
		}
		return kept.Figures, nil
	}

	l.Logf("%s, seed %d", row.name, t.seed)
	if err := os.MkdirAll(t.folder, 0o777); err != nil {
		return nil, err
	}
	figures, err := row.measure(ctx, t)
	if err != nil {
		return nil, err
	}
	l.Logf("  %s: %.2f", figures[0].Column, figures[0].Value)
	return figures, atomicfile.Write(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(record{settings, figures}) })
}
