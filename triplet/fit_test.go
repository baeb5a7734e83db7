package triplet

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/data"
	"github.com/quern/quern/data/sample"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/simd/simdtest"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
	"github.com/quern/quern/vision"
)

// blobs has classes at the corners of a square, beside four axes of much louder noise.
// A class's name says where it lies.
func blobs(seed uint64, each int, classes ...string) data.Dataset {
	n := each * len(classes)
	x := tensor.Randn(rand.New(rand.NewPCG(seed, 0)), n, 6).Mul(tensor.From([]float32{0.1, 0.1, 3, 3, 3, 3}, 6))
	labels := make([]int, n)
	for i := range labels {
		labels[i] = i / each
		for axis, sign := range classes[labels[i]] {
			x.Set(x.At(i, axis)+float32(','-sign), i, axis) // '+' and '-' lie either side of ','
		}
	}
	return must.Get(data.FromTensor(x, labels, classes))
}

func dense() *layers.Linear { return layers.NewLinear(rand.New(rand.NewPCG(1, 1)), 6, 3) }

func quick(epochs int) Config {
	return Config{Batches: Balanced{Classes: 3, Images: 5}, Train: train.Config{Epochs: epochs, Optimizer: optim.Adam{LR: 0.03}}}
}

func accuracy(t *testing.T, model layers.Module, set data.Dataset) float64 {
	return must.Get(train.Evaluate(t.Context(), model, set)).Accuracy()
}

func TestFitFreezeAndEnrol(t *testing.T) {
	set, test := blobs(1, 40, "++", "+-", "-+"), blobs(2, 30, "++", "+-", "-+")
	config := quick(15)
	config.Train.Validation = test
	c, err := Fit(t.Context(), dense(), set, config)
	if err != nil {
		t.Fatal(err)
	}
	raw := accuracy(t, must.Get(New(t.Context(), layers.Identity{}, set)), test)
	if got := accuracy(t, c, test); got < 0.99 || raw > 0.95 || c.History[14].Validation.Accuracy != got {
		t.Errorf("the accuracy is %v, in the history %v, and untrained %v", got, c.History[14].Validation.Accuracy, raw)
	}

	path := filepath.Join(t.TempDir(), "model.quern")
	if err := must.Get(c.Freeze()).Save(path); err != nil {
		t.Fatal(err)
	}
	model := must.Get(infer.Load(path))
	more := must.Get(must.Get(Thaw(model)).Enrol(t.Context(), blobs(3, 5, "--")))
	larger := must.Get(more.Freeze())
	if got := accuracy(t, larger, blobs(4, 30, "++", "+-", "-+", "--")); got < 0.99 {
		t.Errorf("with an enrolled class, the accuracy is %v", got)
	}
	if must.Get(must.Get(model.Features(Layer)).Digest()) != must.Get(must.Get(larger.Features(Layer)).Digest()) {
		t.Error("enrolling changed the embedder's digest, so its index would no longer open")
	}
	if _, err := must.Get(Thaw(larger)).Enrol(t.Context(), blobs(3, 5, "--")); err == nil || !strings.Contains(err.Error(), `"--" is already`) {
		t.Errorf("enrolling twice: %v", err)
	}
	if _, err := Thaw(must.Get(infer.Freeze(dense(), infer.Info{Shape: []int{6}}))); err == nil {
		t.Error("a dense layer was taken for a classifier")
	}
}

func TestModelsOfNewThaw(t *testing.T) {
	set, all := blobs(1, 10, "++", "+-"), blobs(4, 10, "++", "+-", "--")
	frozen := must.Get(infer.Freeze(layers.Sequential{layers.Named{Name: "fc", Module: dense()}}, infer.Info{Shape: []int{6}}))
	for name, embedder := range map[string]layers.Module{"identity": layers.Identity{}, "trainable": dense(), "frozen": frozen} {
		t.Run(name, func(t *testing.T) {
			m := must.Get(New(t.Context(), embedder, set))
			want := must.Get(train.Outputs(t.Context(), must.Get(m.Enrol(t.Context(), blobs(3, 5, "--"))), all))
			must.Get(must.Get(m.Freeze()).Features(Layer))
			unnamed := *m
			unnamed.Embedder = embedder
			for _, m := range []*Model{m, &unnamed} {
				larger := must.Get(must.Get(Thaw(must.Get(m.Freeze()))).Enrol(t.Context(), blobs(3, 5, "--")))
				got := must.Get(train.Outputs(t.Context(), must.Get(Thaw(must.Get(larger.Freeze()))), all))
				if err := simdtest.Compare(got.Data(), want.Data(), 1e-4); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

// Enrolled classes come last, but class folders are numbered in the order of their names.
func TestOtherClassOrderIsRefused(t *testing.T) {
	c := must.Get(must.Get(New(t.Context(), layers.Identity{}, blobs(1, 4, "--"))).Enrol(t.Context(), blobs(2, 4, "++")))
	if _, err := train.Evaluate(t.Context(), c, blobs(3, 4, "++", "--")); err == nil || !strings.Contains(err.Error(), "the model's Classes") {
		t.Error(err)
	}
}

func TestOtherPreprocessingIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads the sample")
	}
	sets := must.Get(sample.Open(t.Context(), data.Options{}))
	c := must.Get(New(t.Context(), layers.Identity{}, sets.Test))
	c.Preprocess = &vision.Preprocess{Channels: 1, Height: 28, Width: 28}
	if _, err := c.Enrol(t.Context(), sets.Test); err == nil || !strings.Contains(err.Error(), "its Preprocess") {
		t.Error(err)
	}
	if _, err := train.Evaluate(t.Context(), c, sets.Test); err == nil || !strings.Contains(err.Error(), "its Preprocess") {
		t.Error(err)
	}
}

func TestClassifierIsNearestCentre(t *testing.T) {
	set := blobs(5, 20, "++", "+-", "--")
	e := must.Get(train.Embed(t.Context(), layers.Identity{}, set))
	scores := must.Get(train.Outputs(t.Context(), must.Get(New(t.Context(), layers.Identity{}, set)), set))
	if got, want := scores.ArgMax(1), Classify(Centres(e), e.Vectors, 1); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFrozenBackboneStaysAsItIs(t *testing.T) {
	set := blobs(1, 40, "++", "+-", "-+")
	backbone := must.Get(infer.Freeze(layers.NewBatchNorm(6), infer.Info{Shape: []int{6}}))
	before, digest := accuracy(t, must.Get(New(t.Context(), backbone, set)), set), must.Get(backbone.Digest())
	c, err := Fit(t.Context(), layers.Sequential{backbone, dense()}, set, quick(15))
	if err != nil || accuracy(t, c, set) <= before || must.Get(backbone.Digest()) != digest {
		t.Errorf("the accuracy went from %v to %v: %v", before, accuracy(t, c, set), err)
	}
}

func TestResumeInMidEpoch(t *testing.T) {
	set := blobs(1, 20, "++", "+-", "-+")
	for _, wholeSet := range []bool{false, true} {
		config := quick(3)
		config.WholeSet = wholeSet
		want, err := Fit(t.Context(), dense(), set, config)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		config.Train.Checkpoint = filepath.Join(t.TempDir(), "run.ckpt")
		config.Train.OnStep = func(p train.Progress) error {
			if p.Step == 6 {
				cancel()
			}
			return nil
		}
		cut, err := Fit(ctx, dense(), set, config)
		if !errors.Is(err, context.Canceled) || !slices.Equal(cut.History, want.History[:1]) {
			t.Fatal(cut, err)
		}
		if _, err := train.Evaluate(t.Context(), cut, set); !errors.Is(err, errNoCentres) {
			t.Error(err)
		}
		cancel()
		config.Train.Resume = true
		if got, err := Fit(t.Context(), dense(), set, config); err != nil || !slices.Equal(got.Centres.Data(), want.Centres.Data()) {
			t.Errorf("WholeSet %v: the resumed run differs: %v", wholeSet, err)
		}
		config.Loss.Margin = 0.2
		if _, err := Fit(t.Context(), dense(), set, config); err == nil || !strings.Contains(err.Error(), "margin 0.2") {
			t.Errorf("resuming with another margin: %v", err)
		}
	}
}

func TestWholeSetMinesBeyondTheBatch(t *testing.T) {
	set := blobs(1, 30, "++", "+-", "-+")
	w := must.Get(newWholeSet(t.Context(), layers.Identity{}, set, Loss{Positives: 1, Negatives: 2}, must.Get(quick(1).Batches.sampler(set))))
	batches := must.Get(w.Batches(t.Context(), 0, rand.New(rand.NewPCG(1, 1))))
	rows := rowsOf(w.Embeddings)
	for _, batch := range batches {
		if len(batch) < 8 || len(batch) > 15 || len(slices.Compact(slices.Clone(batch))) != len(batch) {
			t.Errorf("the batch %v is of the wrong size, or embeds an image twice", batch)
		}
		served := slices.DeleteFunc(slices.Clone(batch), func(anchor int) bool {
			same := slices.DeleteFunc(ranking(rows, anchor), func(i int) bool { return i/30 != anchor/30 })
			other := slices.DeleteFunc(ranking(rows, anchor), func(i int) bool { return i/30 == anchor/30 })
			return !slices.Contains(batch, same[28]) || !slices.Contains(batch, other[0]) || !slices.Contains(batch, other[1])
		})
		if len(served) < 2 {
			t.Errorf("in the batch %v, only %v have their hardest partners", batch, served)
		}
	}

	config := quick(15)
	config.WholeSet = true
	if c, err := Fit(t.Context(), dense(), set, config); err != nil || accuracy(t, c, set) < 0.99 {
		t.Errorf("the accuracy is %v: %v", accuracy(t, c, set), err)
	}
}

func TestCollapseIsReported(t *testing.T) {
	alike := must.Get(data.FromTensor(tensor.New(4, 6), []int{0, 0, 1, 1}, nil))
	for _, run := range []struct{ epochs, steps, want int }{{2, 1, 2}, {30, 25, stuckEpochs}, {300, 1, stuckSteps}} {
		config := quick(run.epochs)
		config.Batches.Steps = run.steps
		c, err := Fit(t.Context(), dense(), alike, config)
		if !errors.Is(err, ErrCollapsed) || len(c.History) != run.want {
			t.Errorf("%+v: after %d epochs: %v", run, len(c.History), err)
		}
	}
}

func TestBalancedBatches(t *testing.T) {
	sizes := []int{40, 12, 1, 6, 9}
	var labels []int
	for class, n := range sizes {
		labels = append(labels, slices.Repeat([]int{class}, n)...)
	}
	set := must.Get(data.FromTensor(tensor.New(len(labels), 1), labels, nil))
	for b, want := range map[Balanced]struct{ classes, images, steps int }{
		{Classes: 3, Images: 4}: {3, 4, 5},
		{Steps: 7}:              {5, 12, 7},
	} {
		batches := must.Get(must.Get(b.Sampler(set)).Batches(t.Context(), 0, rand.New(rand.NewPCG(1, 1))))
		if len(batches) != want.steps {
			t.Errorf("%+v: %d batches", b, len(batches))
		}
		for _, batch := range batches {
			counts := map[int]int{}
			for _, i := range slices.Compact(slices.Sorted(slices.Values(batch))) {
				counts[labels[i]]++
			}
			for class, n := range counts {
				if len(counts) != want.classes || n != min(want.images, sizes[class]) {
					t.Errorf("%+v: a batch has %v", b, counts)
				}
			}
		}
	}
}

func TestBadSettings(t *testing.T) {
	set := blobs(1, 4, "++", "--")
	for want, c := range map[string]struct {
		set    data.Dataset
		config Config
	}{
		"is empty":        {nil, Config{}},
		"has no label":    {must.Get(data.FromTensor(tensor.New(4, 6), nil, nil)), Config{}},
		"two classes":     {blobs(1, 4, "++"), Config{}},
		"two images":      {blobs(1, 1, "++", "--"), Config{}},
		`"--" has no`:     {data.Subset(set, []int{0, 1}), Config{}},
		"2 Images":        {set, Config{Batches: Balanced{Images: 1}}},
		"Margin is -1":    {set, Config{Loss: Loss{Margin: -1}}},
		"use Batches and": {set, Config{Train: train.Config{BatchSize: 8}}},
	} {
		if _, err := Fit(t.Context(), dense(), c.set, c.config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestFullNetworkTrains(t *testing.T) {
	if testing.Short() {
		t.Skip("the full network is slow")
	}
	rng := rand.New(rand.NewPCG(1, 1))
	net, size := models.Triplet(rng, 3, models.TripletOptions{}), 0
	for _, p := range layers.Parameters(net) {
		size += p.Value.Len()
	}
	set := must.Get(data.FromTensor(tensor.Randn(rng, 4, 3, 32, 32), []int{0, 0, 1, 1}, nil))
	// Two steps leave the running statistics behind, so only the training loss tells.
	m, _ := Fit(t.Context(), net, set, Config{Train: train.Config{Epochs: 2, Optimizer: optim.Adam{LR: 1e-4}}})
	if history := m.History; size != 8_195_936 || len(history) != 2 || !(history[1].Loss < history[0].Loss) {
		t.Errorf("%d parameters, and the history is %v", size, history)
	}
}

func TestModelBeginsWithItsFeaturesBackbone(t *testing.T) {
	ctx, set := t.Context(), blobs(1, 40, "++", "+-", "-+")
	embed := func(seed uint64) data.Embeddings {
		net := layers.NewLinear(rand.New(rand.NewPCG(seed, 0)), 6, 12)
		return must.Get(train.Embed(ctx, must.Get(infer.Freeze(net, data.Info{Shape: []int{6}})), set))
	}
	features, head, config := embed(1), layers.NewLinear(rand.New(rand.NewPCG(1, 1)), 12, 3), quick(15)
	part := data.Slice(features, 1, 120)
	for _, m := range []*Model{must.Get(Fit(ctx, head, part, config)), must.Get(New(ctx, head, features))} {
		if whole, alone := accuracy(t, must.Get(m.Freeze()), set), accuracy(t, m.Head(), features); whole != alone || whole < 0.9 {
			t.Errorf("the accuracy is %v on samples, and %v on their features", whole, alone)
		}
	}
	config.Train.Validation = embed(2)
	if _, err := Fit(ctx, head, part, config); err == nil || !strings.Contains(err.Error(), "different backbones") {
		t.Error(err)
	}
}
