package main

import (
	"math"
	"testing"

	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/edges/program"
	pt "github.com/quern/quern/internal/edges/program/programtest"
	"github.com/quern/quern/train"
)

func TestSavedModelHasThePrintedAccuracy(t *testing.T) {
	*epochs, *seeds = 2, 2
	r := pt.Run(t, "", "weighting.png", "accuracy.png")
	got, model := run(t.Context(), r), program.Must(infer.Load(r.Path("model.quern")))
	test := program.Must(r.Open(t.Context(), data.Options{Preprocess: model.Preprocess()})).Test
	if saved := program.Must(train.Evaluate(t.Context(), model, test)).Accuracy(); math.Abs(100*saved-got.BySeed["bgcnn"][0]) > 1e-6 {
		t.Errorf("the saved model's accuracy is %v after\n%v", saved, got)
	}
	for _, v := range variants {
		if each := got.BySeed[v.name]; math.Abs(got.Mean[v.name]-(each[0]+each[1])/2) > 1e-6 || each[0] < 50 {
			t.Errorf("%s has the mean %v of %v", v.name, got.Mean[v.name], each)
		}
	}
}
