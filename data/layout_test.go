package data

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quern/quern/internal/testing/must"
)

func TestLayouts(t *testing.T) {
	const heldOut, both = "a:5 b:5, split", "a:5 b:5||a:5 b:5"
	ab := pictures("a", "b")
	zipped := idxSet("t10k", 1)
	for name, contents := range idxSet("t10k", 1) {
		delete(zipped, name)
		zipped[strings.Replace(name, "-idx", ".idx", 1)+".gz"] = gzipped(t, contents)
	}
	for name, c := range map[string]struct {
		files      files
		want, note string
	}{
		"classes":             {ab, heldOut, "no test set: held out"},
		"wrapped":             {pictures("x/y/a", "x/y/b").with(files{"README": []byte("hi")}), heldOut, "held out"},
		"parts":               {pictures("train/a", "train/b", "test/a", "test/b"), both, ""},
		"three parts":         {pictures("Training/a", "Training/b", "VALID/a", "Test/b"), "a:5 b:5|a:5|b:5", ""},
		"validation only":     {pictures("train/a", "train/b", "val/a", "val/b"), both, "testing on"},
		"decorated, doubled":  {pictures("seg_train/seg_train/a", "seg_train/seg_train/b", "seg_test/a", "seg_test/b", "seg_pred"), both, "seg_pred"},
		"wrapper with a role": {pictures("test-run/train/a", "test-run/train/b", "test-run/test/a", "test-run/test/b"), both, ""},
		"unlabelled test":     {pictures("train/a", "train/b", "test"), heldOut, "no class folders"},
		"test part alone":     {pictures("test/a", "test/b"), heldOut, "no training part"},
		"a class named train": {pictures("car", "test tube", "train"), "car:5 test tube:5 train:5, split", "held out"},
		"with subfolders too": {pictures("car", "train", "train/steam"), "car:5 train:10, split", "held out"},
		"nested classes":      {pictures("a/x", "b/x"), heldOut, "not the folders inside"},
		"empty class":         {ab.with(files{"c/": nil}), heldOut, "holds no images"},
		"loose image":         {ab.with(files{"cover.png": ab["a/0.png"]}), heldOut, "outside any class"},
		"scripts":             {pictures("train/caf\u00e9", "train/猫 と 犬", "test/cafe\u0301"), "caf\u00e9:5 猫 と 犬:5||caf\u00e9:5", ""},
		"idx":                 {idxSet("train", 0, 1, 1).with(zipped).with(idxSet("t10k", 1)), "0:1 1:2||1:1", ""},
		"gzipped, named idx":  {idxSet("raw/train", 0, 1).with(prefixed("raw/", zipped)).with(files{"raw/classes.txt": []byte("\ufeffno\r\nyes\r\n")}), "no:1 yes:1||yes:1", ""},
		"CIFAR-10": {files{
			"data_batch_1.bin": cifarFile("", 0), "data_batch_2.bin": cifarFile("", 1, 1), "test_batch.bin": cifarFile("", 0),
			"batches.meta.txt": []byte("z\ny\n\n"), "weights.bin": []byte("other"),
		}, "z:1 y:2||z:1", ""},
		"CIFAR-100": {files{"train.bin": cifarFile("\x07", 0, 2), "test.bin": cifarFile("\x07", 2)}, "0:1 2:1||2:1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			archive := filepath.Join(files{"set.ZIP": c.files.zip(t)}.write(t), "set.ZIP")
			for _, path := range []string{c.files.write(t), archive, filepath.Dir(archive)} {
				sets := open(t, path, Options{})
				if got := describe(sets); got != c.want {
					t.Errorf("%s: got %s, want %s", path, got, c.want)
				}
				wantNote(t, sets, c.note)
			}
		})
	}
}

func prefixed(prefix string, f files) files {
	moved := files{}
	for name, contents := range f {
		moved[prefix+name] = contents
	}
	return moved
}

func TestZips(t *testing.T) {
	train := pictures("train/a", "train/b")
	dir := files{
		"train-jpeg.zip": train.zip(t), "test.zip": pictures("b").zip(t), "sample.bin": cifarFile("", 0, 1), "other.zip": nil,
	}.write(t)
	sets := open(t, dir, Options{})
	if got := describe(sets); got != "a:5 b:5||b:5" {
		t.Errorf("got %s", got)
	}
	wantNote(t, sets, "sample.bin")
	want := fingerprint(t, open(t, train.write(t), Options{}).Train)

	windows := files{}
	for name, contents := range train {
		windows[`.\`+strings.ReplaceAll(name, "/", `\`)] = contents
	}
	for name, path := range map[string]string{
		"inside a zip": filepath.Join(files{"all.zip": prefixed("x/", train).with(pictures("y")).zip(t)}.write(t), "all.zip", "x", "train"),
		"unpacked":     train.with(files{"train.zip": train.zip(t)}).write(t),
		"backslashes":  files{"w.zip": windows.zip(t)}.write(t),
	} {
		if fingerprint(t, open(t, path, Options{}).Train) != want {
			t.Errorf("%s: differs from the folder", name)
		}
	}

	if got := census(open(t, files{"gbk.zip": pictures("\xc3\xa8\xff", "\xb9\xb7").zip(t)}.write(t), Options{}).Test); got != `\xb9\xb7:1 è\xff:1` {
		t.Errorf("names that are not UTF-8: %s", got)
	}
}

func TestMessyFolderGivesTheCleanResult(t *testing.T) {
	clean := pictures("a", "b")
	want := fingerprint(t, open(t, clean.write(t), Options{}).Train)
	junk := []byte("junk")
	messy := clean.with(pictures(".git/c", "a/.ipynb_checkpoints", "__MACOSX/a")).with(files{
		".DS_Store": junk, "a/._0.png": junk, "a/Thumbs.db": junk, "b/notes.txt": junk, "b/empty": nil, "b/more/": nil,
		"a/0.PNG": clean["a/0.png"], "a/1.jpg": clean["a/1.png"], "a/2": clean["a/2.png"], "a/3.dat": clean["a/3.png"],
	})
	for _, name := range []string{"a/0.png", "a/1.png", "a/2.png", "a/3.png"} {
		delete(messy, name)
	}
	dir := messy.write(t)
	for _, path := range []string{dir, files{"m.zip": messy.zip(t)}.write(t)} {
		if fingerprint(t, open(t, path, Options{}).Train) != want {
			t.Errorf("%s differs from the clean folder", path)
		}
	}

	linked := t.TempDir()
	for link, target := range map[string]string{
		filepath.Join(linked, "a"): filepath.Join(dir, "a"), filepath.Join(linked, "b"): filepath.Join(dir, "b"),
		filepath.Join(linked, "self"): ".", filepath.Join(linked, "knot"): "knot",
		filepath.Join(dir, "a", "up"): "..", filepath.Join(dir, "a", "top"): "../..", filepath.Join(dir, "b", "here"): ".",
	} {
		if err := os.Symlink(target, link); err != nil {
			t.Skip(err)
		}
	}
	for _, path := range []string{dir, linked} {
		if fingerprint(t, open(t, path, Options{}).Train) != want {
			t.Errorf("%s, with links, differs from the clean folder", path)
		}
	}
}

func TestRefusals(t *testing.T) {
	const images, labels = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
	idx := idxSet("train", 0, 1, 0, 1, 0, 1)
	whole := gzipped(t, idx[images])
	flipped := bytes.Clone(whole)
	flipped[len(flipped)-5] ^= 1
	for name, c := range map[string]struct {
		files      files
		path, want string
	}{
		"wrong path":     {nil, "no\nwhere", `no\nwhere"`},
		"empty":          {nil, "", "holds no images"},
		"flat":           {pictures("."), "", "no class folders"},
		"flat parts":     {pictures("train", "test1"), "", "no class folders"},
		"flat zip":       {files{"a.zip": pictures(".").zip(t)}, "", "no class folders"},
		"one class":      {pictures("cat"), "", `only one class, "cat"`},
		"one image":      {pictures("."), "0.png", "one image"},
		"too few":        {files{"a/0.png": greyPNGs()[0], "b/0.png": greyPNGs()[1]}, "", "too few"},
		"unknown class":  {pictures("train/a", "train/b", "test/c"), "", `unknown classes: "c"`},
		"no training":    {pictures("val/a", "val/b", "test/a"), "", "no training part"},
		"two of a role":  {pictures("train/a", "train/b", "training/a"), "", "cannot tell"},
		"part or class":  {pictures("train/a", "train/b", "car"), "", "cannot tell"},
		"idx or classes": {idx.with(pictures("a", "b")), "", "cannot tell"},
		"two data sets":  {prefixed("mnist/", idx).with(pictures("photos/a", "photos/b")), "", "a data set of its own"},
		"two zips":       {files{"x.zip": pictures("a", "b").zip(t), "y.zip": pictures("c", "d").zip(t)}, "", "cannot tell"},
		"cut zip":        {files{"x.zip": pictures("a", "b").zip(t)[:500]}, "x.zip", "cut off"},
		"tar":            {files{"x.tar.gz": nil}, "", `unpack "x.tar.gz"`},
		"pickled CIFAR":  {files{"data_batch_1": nil}, "", "binary version"},
		"cut CIFAR":      {files{"data_batch_1.bin": cifarFile("", 0, 1)[1:]}, "", "cut off"},
		"cut idx":        {idx.with(files{images: idx[images][:30]}), "", "cut off"},
		"cut idx header": {idx.with(files{labels: idx[labels][:6]}), "", "cut off"},
		"cut gzip":       {idx.with(files{images: whole[:len(whole)-3]}), "", "cut off"},
		"damaged gzip":   {idx.with(files{images: flipped}), "", "checksum"},
		"long idx":       {idx.with(files{labels: append(bytes.Clone(idx[labels]), 0)}), "", "longer"},
		"huge idx":       {idx.with(files{images: gzipped(t, idxFile(nil, 1<<32-1, 1<<32-1, 1<<32-1))}), "", "cut off"},
		"not idx":        {idx.with(files{images: []byte("<html>Not found</html>")}), "", "not an idx file"},
		"no labels":      {files{images: idx[images]}, images, "no idx file of labels"},
		"label count":    {idx.with(files{labels: idxFile([]byte{0, 1}, 2)}), "", "6 images"},
		"one idx class":  {idxSet("train", 3, 3), "", `only one class, "3"`},
		"too few names":  {idx.with(files{"classes.txt": []byte("a")}), "", "names only 1"},
		"new idx class":  {idx.with(idxSet("test", 2)), "", `unknown classes: "2"`},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Open(t.Context(), filepath.Join(c.files.write(t), c.path), Options{})
			must.Fail(t, err, c.want)
		})
	}
}
