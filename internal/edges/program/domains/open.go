package domains

import (
	"cmp"
	"context"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quern/quern/data"
	"github.com/quern/quern/domain"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/edges/program"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor/tensorio"
	"github.com/quern/quern/train"
	"github.com/quern/quern/vision"
)

// open finds the domains, and gives each its features.
func (o Options) open(ctx context.Context) (all []*Domain) {
	if o.Data != "" && !isZip(o.Data) {
		if files, err := domain.Files(o.Data); err != nil {
			program.Failf("-data takes a folder or zip of domains: %w", err)
		} else if len(files) > 0 {
			return o.openFiles(files)
		}
	}
	var network *infer.Model
	switch {
	case o.Backbone != "":
		network = program.LoadBackbone(o.Backbone)
	case o.Data == "": // the sample trains its own
	case o.Layer != "":
		program.Failf("a layer needs a -backbone")
	default:
		o.Logf("no -backbone: the features are the pixels at 24×24, which suits only simple images")
		pixels := infer.Info{Preprocess: &vision.Preprocess{Channels: 3, Height: 24, Width: 24}}
		network, o.Layer = program.Must(infer.Freeze(layers.Flatten{}, pixels)), "output"
	}
	if o.Data == "" {
		all, network = o.openSample(ctx, network)
	}
	backbone, err := domain.Backbone(network, o.Layer)
	if err != nil {
		program.Failf("%w; quern info --layers lists a network's layers", err)
	}
	if o.Data != "" {
		all = o.openFolders(ctx, network.Preprocess())
	}
	for _, d := range all {
		d.Embeddings = program.Must(train.Embed(ctx, backbone, d.Images))
	}
	return all
}

func isZip(path string) bool { return strings.EqualFold(filepath.Ext(path), ".zip") }

// choose sorts the domains' names, and drops those that the flags leave in no task.
func (o Options) choose(names []string) []string {
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(strings.ToLower(a), strings.ToLower(b)), cmp.Compare(a, b))
	})
	if len(names) < 2 {
		program.Failf("-data needs a feature file or an image folder for each of two or more domains, and %q has %q", o.Data, names)
	}
	for _, name := range []string{o.Source, o.Target, o.Unlabelled} {
		if name != "" && !slices.Contains(names, name) {
			program.Failf("there is no domain %q: choose from %q", name, names)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return cmp.Or(o.Source, name) != name && cmp.Or(o.Target, name) != name })
}

func (o Options) openFiles(files map[string]string) (all []*Domain) {
	if o.Backbone != "" || o.Layer != "" {
		program.Failf("%q holds feature files, and backbones and layers are for images", o.Data)
	}
	for _, name := range o.choose(slices.Collect(maps.Keys(files))) {
		variables, limit := domain.Variables{Unlabelled: name == o.Unlabelled}, tensorio.MaxBytes(min(8<<30, math.MaxInt))
		all = append(all, &Domain{Name: name, Embeddings: program.Must(domain.Load(files[name], variables, limit))})
	}
	return all
}

// openFolders opens each folder of images. One without class folders is unlabelled.
func (o Options) openFolders(ctx context.Context, prepare *vision.Preprocess) (all []*Domain) {
	root, names := o.Data, program.Must(data.Folders(ctx, o.Data))
	if len(names) == 1 && isZip(root) { // a zipped folder
		root = filepath.Join(root, names[0])
		names = program.Must(data.Folders(ctx, root))
	}
	// The plots of an earlier run are no domain.
	names = slices.DeleteFunc(names, func(name string) bool {
		folder, _ := os.Stat(filepath.Join(root, name))
		out, _ := os.Stat(o.Out)
		return os.SameFile(folder, out)
	})
	for _, name := range o.choose(names) {
		path, open := filepath.Join(root, name), data.OpenUnlabelled
		if name != o.Unlabelled && hasClasses(ctx, path) {
			open = data.OpenAll
		}
		sets := program.Must(open(ctx, path, data.Options{Preprocess: prepare}))
		for _, note := range sets.Notes {
			o.Logf("%s", note)
		}
		all = append(all, &Domain{Name: name, Images: sets.All})
	}
	return all
}

// hasClasses reports whether dir has several folders of images, perhaps inside wrapping ones.
func hasClasses(ctx context.Context, dir string) bool {
	names := program.Must(data.Folders(ctx, dir))
	return len(names) > 1 || len(names) == 1 && hasClasses(ctx, filepath.Join(dir, names[0]))
}
