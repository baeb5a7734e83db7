package main

import (
	"cmp"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/ensemble"
	"github.com/quern/quern/internal/edges/program"
	pt "github.com/quern/quern/internal/edges/program/programtest"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
)

// try runs l, and returns its main table's values and how often its log has a word.
func try(t *testing.T, l lab, r *program.Run, word string) (values map[string]map[string][]float64, count int) {
	var log strings.Builder
	r.Log, l.seeds = &log, cmp.Or(l.seeds, 1)
	return l.run(t.Context(), r)[0].Values, strings.Count(log.String(), word)
}

func TestDifferencesArePaired(t *testing.T) {
	var results tables
	for i, value := range []float64{70, 71, 80, 83} {
		results.add("t", []string{"a", "b"}[i%2], []figure{{Column: "x", Value: value}})
	}
	results[0].against = []string{"a", "not run"}
	want := "t x against a a 75.00 ± 7.07 +0.00 ± 0.00 b 77.00 ± 8.49 +2.00 ± 1.00"
	if got := strings.Join(strings.Fields(results.String()), " "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRunsAreKept(t *testing.T) {
	r, l := pt.Run(t, pt.Images(t, 10, "across/", "down/")), lab{experiment: experiment{plan: compareStages, seeds: 1}, epochs: 2}
	_, first := try(t, l, r, ", seed ")
	l.seeds = 2
	if got, more := try(t, l, r, ", seed "); first != 12 || more != 12 || len(got["sigmoid"]["accuracy"]) != 2 {
		t.Errorf("%d runs and %d more, want 12 of each, gave %v", first, more, got)
	}
	for want, change := range map[string]func(*lab, *program.Run){
		"from another experiment": func(l *lab, _ *program.Run) { l.name = "other" },
		"-data, ":                 func(_ *lab, r *program.Run) { r.Data = pt.Images(t, 9, "across/", "down/") },
		"-epochs or":              func(l *lab, _ *program.Run) { l.epochs = 4 },
		"-seed:":                  func(_ *lab, r *program.Run) { r.Seed = 1 },
		"at least 1":              func(l *lab, _ *program.Run) { l.seeds = 0 },
		"at least 2":              func(l *lab, _ *program.Run) { l.epochs = 1 },
		`no row "rnn"`:            func(l *lab, _ *program.Run) { l.only = "cnn,rnn" },
		"needs a -backbone":       func(l *lab, _ *program.Run) { l.plan = headEmbedder.plan },
		"damaged": func(_ *lab, r *program.Run) {
			r.Seed = 2
			program.Check(os.MkdirAll(r.Path("seed-2/cnn"), 0o777))
			program.Check(os.WriteFile(r.Path("seed-2/cnn/figures.json"), []byte("{}"), 0o666))
		},
	} {
		l, r := l, *r
		change(&l, &r)
		if err := program.Try(func() { l.run(t.Context(), &r) }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestSeparateEnsemblesJoin(t *testing.T) {
	r, l := pt.Run(t, "", "seed-0/average/model.quern"), lab{experiment: experiment{plan: mnistMembers.plan(rivals)}, epochs: 2}
	for i, only := range []string{"class", "average", "class,average"} {
		l.only = only
		got, epochs := try(t, l, r, "  accuracy ")
		if want := []int{8, 6, 0}[i]; epochs != want { // the first member is shared
			t.Errorf("%s trained %d epochs, want %d", only, epochs, want)
		}
		if i == 2 && (got["class"]["T=1"][0] != got["average"]["T=1"][0] || got["class"]["T=2"][0] > 50) {
			t.Errorf("the errors are %v", got)
		}
	}
}

func TestPaperEnsemblesTakeAStep(t *testing.T) {
	r := pt.Run(t, pt.Images(t, 2, "train/a/", "train/b/", "test/a/", "test/b/"))
	for _, m := range []members{cifarMembers("resnet56", 300), cifarMembers("densenet100", 300), imageNetMembers("resnet50"), imageNetMembers("alexnet")} {
		sets := program.Must(r.Open(t.Context(), m.open))
		var moved func() float32
		build := func(i int, rng *rand.Rand) (layers.Module, error) {
			net := program.Must(m.builder(sets.Train.Info())(i, rng))
			params := layers.Parameters(net)
			before := params[len(params)-2].Value.Clone()
			moved = func() float32 { return slices.Max(params[len(params)-2].Value.Sub(before).Data()) }
			return net, nil
		}
		config := m.config(&lab{}, sets.Train, 0)
		config.Validation = sets.Test
		config.OnStep = func(train.Progress) error { return train.Stop }
		program.Must(ensemble.Fit(t.Context(), build, data.Subset(sets.Train, []int{0, 2}), ensemble.Config{Train: config}))
		if side := sets.Train.Info().Shape[1]; side != map[int]int{300: 32, 90: 224}[config.Epochs] || !(moved() > 0) {
			t.Errorf("%s: %d pixels, %d epochs, and its head moved by %v", m.model, side, config.Epochs, moved())
		}
	}
}

func TestTripletHeads(t *testing.T) {
	head := headEmbedder
	head.network.Outputs, head.Train.Optimizer, head.unseen = 16, optim.Adam{LR: 0.01}, false
	run := func(p plan, column string) func(row string) float64 {
		got, _ := try(t, lab{experiment: experiment{plan: p}, epochs: 3, backbone: pt.Backbone(t)}, pt.Run(t, ""), "")
		return func(row string) float64 { return got[row][column][0] }
	}
	if wrong := run(head.plan, "centre error"); wrong("triplet") >= min(wrong("backbone"), wrong("pixels")) {
		t.Errorf("the head's error of %v does not beat its baselines'", wrong("triplet"))
	}
	if wrong := run(headEmbedder.plan, "centre error")("triplet"); wrong > 50 { // chance is 80
		t.Errorf("the error on unseen classes is %v", wrong)
	}
	if wrong := run(head.ablate, "error"); max(wrong("2x2"), wrong("softmax")) > 50 {
		t.Errorf("the ablations' errors are %v and %v", wrong("2x2"), wrong("softmax"))
	}
}

func TestColumns(t *testing.T) {
	e := digitEmbedder
	e.Batches.Steps, e.Batches.Images = 8, 6
	got, _ := try(t, lab{experiment: experiment{plan: e.compareColumns}, epochs: 2}, pt.Run(t, pt.Images(t, 10, "across/", "down/")), "")
	for _, row := range []string{"triplet", "softmax"} {
		if got[row]["joined error"][0] > 25 || got[row]["shifted error"][0] > 25 {
			t.Errorf("%s has the errors %v", row, got[row])
		}
	}
}

func TestShiftsCoverAPixelEachWay(t *testing.T) {
	x := tensor.New(1, 1, 3, 4)
	x.Data()[5] = 1
	sum := overShifts(func(x autograd.Value) autograd.Value { return x })(autograd.NewTape().Input(x))
	if got, want := sum.Tensor().Contiguous().Data(), []float32{1, 1, 1, 0, 1, 1, 1, 0, 1, 1, 1, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEasyDataIsSolved(t *testing.T) {
	root := pt.Images(t, 10, "a/across/", "a/down/", "b/across/", "b/down/")
	for _, c := range []struct {
		plan                        plan
		data, backbone, row, column string
	}{
		{compareMethods, root, "", "jda+sdtm", "mean"},
		{compareLayers("input"), root, pt.Backbone(t), "input", "sdtm"},
		{compareDraws(few(12)), root, "", "sdtm", "all after 12 rows"},
		{compareDraws(skewedTargets...), root, "", "align", "1 class"},
	} {
		got, _ := try(t, lab{experiment: experiment{plan: c.plan}, backbone: c.backbone, only: c.row}, pt.Run(t, c.data), "")
		if !slices.Equal(got[c.row][c.column], []float64{100}) {
			t.Errorf("%s: got %v", c.row, got)
		}
	}
}

func TestRecipeExperiments(t *testing.T) {
	r := func() *program.Run { return pt.Run(t, pt.Images(t, 10, "across/", "down/")) }
	got, _ := try(t, lab{experiment: experiment{plan: compareOnConvNet}, epochs: 8}, r(), "")
	for _, name := range []string{"convnet", "bgcnn", "channel"} {
		if got[name]["accuracy"][0] < 75 {
			t.Errorf("%s scores %v", name, got[name])
		}
	}
	if testing.Short() {
		return
	}
	if got, _ = try(t, lab{experiment: experiment{plan: compareViews}, epochs: 4}, r(), ""); min(got["widenet"]["both views"][0], got["widenet"]["one view"][0]) < 75 {
		t.Errorf("widenet scores %v", got)
	}
}
