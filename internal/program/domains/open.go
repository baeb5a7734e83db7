package domains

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
	"github.com/quern/quern/train"
	"github.com/quern/quern/vision"
)

// open finds the domains, and gives each its features.
func (o Options) open(ctx context.Context) (all []*Domain, err error) {
	if o.Data != "" && !hasExtension(o.Data, ".zip") {
		if files, err := domain.Files(o.Data); err != nil {
			return nil, fmt.Errorf("-data takes a folder or zip of domains: %w", err)
		} else if len(files) > 0 {
			return o.openFiles(files)
		}
	}
	network, err := o.network()
	if err != nil {
		return nil, err
	}
	if o.Data == "" {
		all, network, err = o.openSample(ctx, network)
	} else {
		all, err = o.openFolders(ctx, network.Preprocess())
	}
	if err != nil {
		return nil, err
	}
	backbone, err := domain.Backbone(network, o.Layer)
	if err != nil {
		return nil, fmt.Errorf("%w; quern info --layers lists a network's layers", err)
	}
	for _, d := range all {
		if d.Embeddings, err = train.Embed(ctx, backbone, d.Images); err != nil {
			return nil, fmt.Errorf("%q: %w", d.Name, err)
		}
	}
	return all, nil
}

func hasExtension(path, ext string) bool { return strings.EqualFold(filepath.Ext(path), ext) }

// choose sorts the domains' names, and drops those that the flags leave in no task.
func (o Options) choose(names []string) ([]string, error) {
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(strings.ToLower(a), strings.ToLower(b)), cmp.Compare(a, b))
	})
	if len(names) < 2 {
		return nil, fmt.Errorf("-data needs a feature file or an image folder for each of two or more domains, and %q has %q", o.Data, names)
	}
	for _, name := range []string{o.Source, o.Target, o.Unlabelled} {
		if name != "" && !slices.Contains(names, name) {
			return nil, fmt.Errorf("there is no domain %q: choose from %q", name, names)
		}
	}
	if o.Source != "" && o.Target != "" {
		names = slices.DeleteFunc(names, func(name string) bool { return name != o.Source && name != o.Target })
	}
	return names, nil
}

func (o Options) openFiles(files map[string]string) (all []*Domain, err error) {
	if o.Backbone != "" || o.Layer != "" {
		return nil, fmt.Errorf("%q holds feature files, and backbones and layers are for images", o.Data)
	}
	names, err := o.choose(slices.Collect(maps.Keys(files)))
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		f, err := domain.Load(files[name], domain.Variables{Unlabelled: name == o.Unlabelled}, tensorio.MaxBytes(min(8<<30, math.MaxInt)))
		if err != nil {
			return nil, err
		}
		all = append(all, &Domain{Name: name, Embeddings: f})
	}
	return all, nil
}

// network returns the one to cut the backbone from, or nil if the sample is to train its own.
func (o *Options) network() (network *infer.Model, err error) {
	switch {
	case hasExtension(o.Backbone, ".onnx"):
		network, err = onnx.Load(o.Backbone)
	case o.Backbone != "":
		network, err = infer.Load(o.Backbone)
	case o.Data == "":
		return nil, nil
	case o.Layer != "":
		return nil, errors.New("a layer needs a -backbone")
	default:
		o.Logf("no -backbone: the features are the pixels at 24×24, which suits only simple images")
		o.Layer = "output"
		return infer.Freeze(layers.Flatten{}, infer.Info{Preprocess: &vision.Preprocess{Channels: 3, Height: 24, Width: 24}})
	}
	if err == nil && network.Preprocess() == nil {
		err = fmt.Errorf("%q does not say how to prepare images: record that with quern convert %[1]q backbone.quern --mean M --std S", o.Backbone)
	}
	return network, err
}

// openFolders opens each folder of images. One without class folders is unlabelled.
func (o Options) openFolders(ctx context.Context, prepare *vision.Preprocess) (all []*Domain, err error) {
	root := o.Data
	names, err := data.Folders(ctx, root)
	if len(names) == 1 && hasExtension(root, ".zip") { // a zipped folder
		root = filepath.Join(root, names[0])
		names, err = data.Folders(ctx, root)
	}
	if err != nil {
		return nil, err
	}
	// The plots of an earlier run are no domain.
	names = slices.DeleteFunc(names, func(name string) bool {
		folder, _ := os.Stat(filepath.Join(root, name))
		out, _ := os.Stat(o.Out)
		return os.SameFile(folder, out)
	})
	if names, err = o.choose(names); err != nil {
		return nil, err
	}
	for _, name := range names {
		path, open := filepath.Join(root, name), data.OpenUnlabelled
		if labelled, err := hasClasses(ctx, path); err != nil {
			return nil, err
		} else if labelled && name != o.Unlabelled {
			open = data.OpenAll
		}
		sets, err := open(ctx, path, data.Options{Preprocess: prepare})
		if err != nil {
			return nil, err
		}
		for _, note := range sets.Notes {
			o.Logf("%s", note)
		}
		all = append(all, &Domain{Name: name, Images: sets.All})
	}
	return all, nil
}

// hasClasses reports whether dir has several folders of images, perhaps inside wrapping ones.
func hasClasses(ctx context.Context, dir string) (bool, error) {
	names, err := data.Folders(ctx, dir)
	if len(names) == 1 {
		return hasClasses(ctx, filepath.Join(dir, names[0]))
	}
	return len(names) > 1, err
}
