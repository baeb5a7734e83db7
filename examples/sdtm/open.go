package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quern/quern/data"
	"github.com/quern/quern/domain"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/onnx"
	"github.com/quern/quern/tensor/tensorio"
	"github.com/quern/quern/vision"
)

// open finds the domains, and gives each its features.
func (x *experiment) open(ctx context.Context) (err error) {
	var files map[string]string
	if x.Data != "" && !isZip(x.Data) {
		if files, err = domain.Files(x.Data); err != nil {
			return fmt.Errorf("-data takes a folder or zip of domains: %w", err)
		}
	}
	if len(files) > 0 {
		return x.openFiles(files)
	}
	if err := x.loadBackbone(); err != nil {
		return err
	}
	if x.Data == "" {
		err = x.openSample(ctx)
	} else {
		err = x.openFolders(ctx)
	}
	if err != nil {
		return err
	}
	return x.embed(ctx, x.layer)
}

func isZip(name string) bool { return strings.EqualFold(filepath.Ext(name), ".zip") }

// choose sorts the domains' names, and drops those that the flags leave in no task.
func (x *experiment) choose(names []string) ([]string, error) {
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(strings.ToLower(a), strings.ToLower(b)), cmp.Compare(a, b))
	})
	if len(names) < 2 {
		return nil, fmt.Errorf("-data needs a feature file or an image folder for each of two or more domains, and %q has %q", x.Data, names)
	}
	for _, name := range []string{x.source, x.target, x.unlabelled} {
		if name != "" && !slices.Contains(names, name) {
			return nil, fmt.Errorf("there is no domain %q: choose from %q", name, names)
		}
	}
	if x.source != "" && x.target != "" {
		names = slices.DeleteFunc(names, func(name string) bool { return name != x.source && name != x.target })
	}
	return names, nil
}

func (x *experiment) openFiles(files map[string]string) error {
	if x.backbone != "" || x.layer != "" || x.layers != nil {
		return fmt.Errorf("%q holds feature files, and -backbone, -layer and -layers are for images", x.Data)
	}
	names, err := x.choose(slices.Collect(maps.Keys(files)))
	if err != nil {
		return err
	}
	for _, name := range names {
		x.variables.Unlabelled = name == x.unlabelled
		f, err := domain.Load(files[name], x.variables, tensorio.MaxBytes(min(8<<30, math.MaxInt)))
		if err != nil {
			return err
		}
		x.domains = append(x.domains, &samples{name: name, Embeddings: f})
		if first := x.domains[0]; first.Vectors.Dim(1) != f.Vectors.Dim(1) {
			return fmt.Errorf("a row has %d features in %q, but %d in %q", first.Vectors.Dim(1), files[first.name], f.Vectors.Dim(1), files[name])
		}
		x.log.Printf("%q: %d rows, %d features, %s", name, f.Vectors.Dim(0), f.Vectors.Dim(1), countClasses(f.Classes))
	}
	return nil
}

func countClasses(classes []string) string {
	if len(classes) == 0 {
		return "no labels, so only a target"
	}
	return fmt.Sprintf("%d classes", len(classes))
}

func (x *experiment) loadBackbone() (err error) {
	switch {
	case x.backbone == "" && x.Data == "":
		return nil // the sample trains its own
	case x.backbone == "":
		if x.layer != "" || x.layers != nil {
			return errors.New("-layer and -layers need a -backbone")
		}
		x.log.Print("no -backbone: the features are the pixels at 24×24, which suits only simple images")
		x.network, err = infer.Freeze(layers.Flatten{}, infer.Info{Preprocess: &vision.Preprocess{Channels: 3, Height: 24, Width: 24}})
		x.layer = "output"
	case strings.EqualFold(filepath.Ext(x.backbone), ".onnx"):
		x.network, err = onnx.Load(x.backbone)
	default:
		x.network, err = infer.Load(x.backbone)
	}
	if err != nil {
		return err
	}
	if x.network.Preprocess() == nil {
		return fmt.Errorf("%q does not say how to prepare images: record that with quern convert %[1]q backbone.quern --mean M --std S", x.backbone)
	}
	return x.checkLayers()
}

// checkLayers finds a mistyped name before the long work.
func (x *experiment) checkLayers() error {
	for _, layer := range append(slices.Clone(x.layers), x.layer) {
		if _, err := x.network.Features(layer); err != nil {
			return fmt.Errorf("%w; quern info --layers lists a network's layers", err)
		}
	}
	return nil
}

// openFolders opens each folder of images. One without class folders is unlabelled.
func (x *experiment) openFolders(ctx context.Context) error {
	root := x.Data
	names, err := data.Folders(ctx, root)
	if len(names) == 1 && isZip(root) { // a zipped folder
		root = filepath.Join(root, names[0])
		names, err = data.Folders(ctx, root)
	}
	if err != nil {
		return err
	}
	// The plots of an earlier run are no domain.
	names = slices.DeleteFunc(names, func(name string) bool {
		folder, _ := os.Stat(filepath.Join(root, name))
		out, _ := os.Stat(x.Out)
		return os.SameFile(folder, out)
	})
	if names, err = x.choose(names); err != nil {
		return err
	}
	for _, name := range names {
		path, open := filepath.Join(root, name), data.OpenUnlabelled
		if labelled, err := hasClasses(ctx, path); err != nil {
			return err
		} else if labelled && name != x.unlabelled {
			open = data.OpenAll
		}
		sets, err := open(ctx, path, data.Options{Preprocess: x.network.Preprocess()})
		if err != nil {
			return err
		}
		for _, note := range sets.Notes {
			x.log.Print(note)
		}
		x.domains = append(x.domains, &samples{name: name, images: sets.All})
		x.log.Printf("%q: %d images, %s", name, sets.All.Len(), countClasses(sets.All.Info().Classes))
	}
	return nil
}

// hasClasses reports whether dir has several folders of images, perhaps inside wrapping ones.
func hasClasses(ctx context.Context, dir string) (bool, error) {
	names, err := data.Folders(ctx, dir)
	if len(names) == 1 {
		return hasClasses(ctx, filepath.Join(dir, names[0]))
	}
	return len(names) > 1, err
}
