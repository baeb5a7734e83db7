package domain

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

// Files returns the paths of the domains in a folder, for [Load], by their names: every
// .mat file, and every .npy file that does not hold another's labels.
func Files(folder string) (map[string]string, error) {
	files, err := listFiles(folder)
	if err != nil {
		return nil, err
	}
	paths := map[string]string{}
	for _, f := range files {
		if f.labels {
			if !slices.ContainsFunc(files, func(other file) bool { return other.npy && !other.labels && other.domain == f.domain }) {
				return nil, fmt.Errorf("%q is named as labels, but no .npy file beside it is named as their features", f.path)
			}
			continue
		}
		name := cmp.Or(f.domain, filepath.Base(f.path))
		if other, ok := paths[name]; ok {
			return nil, fmt.Errorf("%q and %q are both the domain %q", other, f.path, name)
		}
		paths[name] = f.path
	}
	return paths, nil
}

// A file is what the name of a .mat or .npy file says about it.
type file struct {
	path, domain string
	npy, labels  bool
}

// parseName takes a first or last word such as "labels" or "x" off a .npy file's name.
func parseName(path string) file {
	ext := filepath.Ext(path)
	f := file{path: path, domain: strings.TrimSuffix(filepath.Base(path), ext), npy: strings.EqualFold(ext, ".npy")}
	if !f.npy {
		return f
	}
	const separators = "_-. "
	last := strings.LastIndexAny(f.domain, separators)
	splits := [][2]string{{f.domain[last+1:], f.domain[:max(last, 0)]}}
	if first := strings.IndexAny(f.domain, separators); first >= 0 {
		splits = append(splits, [2]string{f.domain[:first], f.domain[first+1:]})
	}
	for _, split := range splits {
		word := strings.ToLower(split[0])
		if f.labels = slices.Contains(labelNames, word); f.labels || slices.Contains(featureNames, word) {
			f.domain = split[1]
			break
		}
	}
	return f
}

func listFiles(folder string) (files []file, err error) {
	entries, err := os.ReadDir(folder)
	for _, e := range entries {
		ext := strings.ToLower(filepath.Ext(e.Name()))
		if (ext == ".mat" || ext == ".npy") && !e.IsDir() && !strings.HasPrefix(e.Name(), ".") {
			files = append(files, parseName(filepath.Join(folder, e.Name())))
		}
	}
	return files, err
}

// loadNPY reads features, and their labels if a file beside them is named so.
func loadNPY(path string, unlabelled bool, opts []tensorio.Option) (x, labels *tensor.Tensor, err error) {
	if x, err = tensorio.LoadNPY(path, opts...); err != nil || unlabelled {
		return x, nil, err
	}
	files, err := listFiles(filepath.Dir(path))
	if err != nil {
		return nil, nil, err
	}
	own := parseName(path)
	files = slices.DeleteFunc(files, func(f file) bool { return !f.labels || f.domain != own.domain || own.labels })
	switch len(files) {
	case 0:
		return x, nil, nil
	case 1:
		labels, err = tensorio.LoadNPY(files[0].path, opts...)
		return x, labels, err
	}
	return nil, nil, fmt.Errorf("the labels of %q could be %q or %q", path, files[0].path, files[1].path)
}
