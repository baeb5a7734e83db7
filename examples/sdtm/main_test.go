package main

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/data"
	"github.com/quern/quern/domain"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
	"github.com/quern/quern/vision"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type output struct {
	Mean   map[string]float64
	Tasks  []struct{ Source, Target string }
	Layers []layerResult
}

func command(t *testing.T, args ...string) (o output, log string) {
	t.Helper()
	var stdout, stderr strings.Builder
	if err := run(t.Context(), parse(append(args, "-json")), &stdout, &stderr); err != nil {
		t.Fatal(err)
	}
	must(0, json.Unmarshal([]byte(stdout.String()), &o))
	return o, stderr.String()
}

// featureFolder writes three domains with two clear classes. Only "b" counts them from 1.
func featureFolder(t *testing.T) string {
	folder, rng := t.TempDir(), rand.New(rand.NewPCG(1, 0))
	for name, base := range map[string]float32{"a": 0, "b": 1, "c": 0} {
		labels := tensor.From([]float32{0, 1, 0, 1, 0, 1, 0, 1}, 8, 1)
		must(0, tensorio.SaveNPY(filepath.Join(folder, name+".npy"), tensor.Randn(rng, 8, 5).Add(labels.Scale(20))))
		must(0, tensorio.SaveNPY(filepath.Join(folder, name+"_labels.npy"), labels.Add(tensor.Full(base))))
	}
	return folder
}

func TestFeatureFiles(t *testing.T) {
	if testing.Short() {
		t.Skip("fits every method")
	}
	folder := featureFolder(t)
	got, log := command(t, "-data", folder)
	if len(got.Tasks) != 6 || !strings.Contains(log, "another base") {
		t.Errorf("got the tasks %v, and the log\n%s", got.Tasks, log)
	}
	for _, method := range []string{"nn", "source", "jda", "sdtm", "jda+sdtm"} {
		if got.Mean[method] != 100 {
			t.Errorf("%s has the mean %v", method, got.Mean[method])
		}
	}
	if got, _ := command(t, "-data", folder, "-methods", "nn", "-unlabelled", "c"); len(got.Tasks) != 2 {
		t.Errorf("with an unlabelled domain, the scored tasks are %v", got.Tasks)
	}
	var table strings.Builder
	must(0, run(t.Context(), parse([]string{"-data", folder, "-methods", "nn", "-target", "c"}), &table, io.Discard))
	if words := strings.Join(strings.Fields(table.String()), " "); !strings.HasSuffix(words, "A→C B→C mean nn 100.00 100.00 100.00") {
		t.Errorf("the table is\n%s", &table)
	}
}

func TestRefuses(t *testing.T) {
	folder, wide := featureFolder(t), featureFolder(t)
	must(0, tensorio.SaveNPY(filepath.Join(wide, "d.npy"), tensor.New(3, 9)))
	for want, args := range map[string][]string{
		`no domain "z"`:       {"-data", folder, "-source", "z"},
		"no task":             {"-data", folder, "-source", "a", "-target", "a"},
		"are for images":      {"-data", folder, "-layer", "fc7"},
		"-save":               {"-data", folder, "-save", "meda"},
		"two or more domains": {"-data", t.TempDir()},
		"but 9 in":            {"-data", wide},
	} {
		if err := run(t.Context(), parse(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestImagesInAZip(t *testing.T) {
	if testing.Short() {
		t.Skip("draws a plot")
	}
	dir, rng := t.TempDir(), rand.New(rand.NewPCG(1, 0))
	stripes := func(class int) image.Image {
		img := image.NewGray(image.Rect(0, 0, 8, 8))
		for i := range img.Pix {
			img.Pix[i] = uint8([]int{i / 8, i}[class]%2*200 + rng.IntN(50))
		}
		return img
	}
	file := must(os.Create(filepath.Join(dir, "shop.zip")))
	archive := zip.NewWriter(file)
	for i := range 12 {
		class := []string{"across", "down"}[i%2]
		for _, folder := range []string{"catalogue/images/" + class, "customers/images", "studio/" + class} {
			must(0, png.Encode(must(archive.Create(fmt.Sprintf("shop/%s/%d.png", folder, i))), stripes(i%2)))
		}
	}
	must(0, archive.Close())
	must(0, file.Close())
	net := layers.Sequential{layers.NewConv2d(rng, 1, 4, 3, layers.ConvOptions{}), layers.ReLU{}, layers.Flatten{}, layers.NewLinear(rng, 144, 3)}
	backbone := filepath.Join(dir, "net.quern")
	must(0, must(infer.Freeze(net, infer.Info{Preprocess: &vision.Preprocess{Channels: 1, Height: 8, Width: 8}})).Save(backbone))

	got, log := command(t, "-data", file.Name(), "-backbone", backbone, "-layers", "input", "-methods", "sdtm", "-save", "jda+sdtm", "-out", dir)
	if len(got.Tasks) != 2 || got.Mean["sdtm"] != 100 || len(got.Layers) != 2 || got.Layers[0].Features != 64 || got.Layers[1].Features != 144 {
		t.Errorf("got %+v", got)
	}
	if !strings.Contains(log, `jda+sdtm from "catalogue" to "customers"`) {
		t.Errorf("the log is\n%s", log)
	}
	must(os.Stat(filepath.Join(dir, "boundary.png")))
	if p := must(must(infer.Load(filepath.Join(dir, "model.quern"))).Predict(t.Context(), stripes(1)))[0]; p.Label != "down" {
		t.Errorf("the saved model says %+v", p)
	}
	if got, _ := command(t, "-data", file.Name(), "-methods", "nn"); got.Mean["nn"] != 100 {
		t.Errorf("without a backbone: %+v", got)
	}
}

func TestFoldersAsPeopleKeepThem(t *testing.T) {
	dir := t.TempDir()
	for i, folder := range []string{"catalogue/hats", "catalogue/shoes", "customers/May", "customers/June", "customers", "@eaDir", "run"} {
		must(0, os.MkdirAll(filepath.Join(dir, folder), 0o777))
		file := must(os.Create(filepath.Join(dir, folder, "a.png")))
		must(0, png.Encode(file, &image.Gray{Pix: []byte{byte(30 * i), 100}, Stride: 2, Rect: image.Rect(0, 0, 2, 1)}))
		must(0, file.Close())
	}
	must(0, os.Mkdir(filepath.Join(dir, "notes"), 0o777))
	tasks := func(args ...string) ([]task, error) {
		x := &experiment{options: parse(append(args, "-data", dir, "-out", filepath.Join(dir, "run"))), log: log.New(io.Discard, "", 0)}
		must(0, x.open(t.Context()))
		return x.tasks()
	}
	if _, err := tasks(); err == nil || !strings.Contains(err.Error(), "-unlabelled") {
		t.Errorf("months as classes give %v", err)
	}
	if got := must(tasks("-unlabelled", "customers")); len(got) != 1 || got[0].target.Vectors.Dim(0) != 3 || got[0].target.Labels != nil {
		t.Errorf("the tasks are %v", got)
	}
}

func TestBuiltInSample(t *testing.T) {
	if testing.Short() {
		t.Skip("trains a backbone")
	}
	x := &experiment{options: parse(nil), log: log.New(io.Discard, "", 0)}
	must(0, x.open(t.Context()))
	if got := must(x.score(t.Context(), must(x.tasks()), domain.SDTM))[domain.SDTM]; len(got) != 2 || slices.Min(got) < 60 {
		t.Errorf("SDTM's accuracies are %v", got)
	}
}

func TestPublishedRowsFollowTheTasks(t *testing.T) {
	x := &experiment{}
	for _, rows := range []int{958, 1123, 157, 295} {
		x.domains = append(x.domains, &samples{Embeddings: data.Embeddings{Vectors: tensor.New(rows, 800), Labels: []int{}}})
	}
	tasks := must(x.tasks())
	rows := publishedFor(x.domains, tasks)
	if first := rows[0].tasks; first[0] != 26.00 || first[11] != 59.24 {
		t.Errorf("1-NN's row is %v, want it from A→C to W→D", first)
	}
	for _, row := range rows {
		if row.tasks != nil && math.Abs(mean(row.tasks)-row.mean) > 0.01 {
			t.Errorf("%s's tasks have the mean %v, not %v", row.name, mean(row.tasks), row.mean)
		}
	}
	if rows := publishedFor(x.domains, tasks[:3]); rows != nil {
		t.Errorf("three tasks are compared with %v", rows)
	}
}
