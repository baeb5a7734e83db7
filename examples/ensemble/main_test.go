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

func TestSavedModelHasThePrintedError(t *testing.T) {
	for _, path := range []string{"", pt.Images(t, 5, "train/a/", "train/b/", "test/a/", "test/b/")} {
		r := pt.Run(t, path, "weights.png", "accuracy.png")
		got := run(t.Context(), r)
		saved := program.Must(train.Evaluate(t.Context(), program.Must(infer.Load(r.Path("model.quern"))), program.Must(r.Open(t.Context(), data.Options{})).Test))
		last := got.Boosting[len(got.Boosting)-1]
		if got.Boosting[0] != got.Average[0] || last > 25 || math.Abs(100*(1-saved.Accuracy())-last) > 0.11 { // one image in a near tie
			t.Errorf("the saved model's accuracy is %v after\n%v", saved.Accuracy(), got)
		}
	}
}
