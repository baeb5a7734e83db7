package data

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/tensor"
)

func TestTargetsFollowTheirSamples(t *testing.T) {
	x := tensor.From([]float32{0, 1, 2, 3, 4, 5, 6, 7}, 8, 1)
	plain := Embeddings{Vectors: x}
	attached, err := WithTargets(Subset(plain, []int{7, 6, 5, 4, 3, 2, 1, 0}), tensor.Full(7).Sub(x))
	rest, held, err2 := Split(attached, 0.25, 1)
	if err := errors.Join(err, err2); err != nil {
		t.Fatal(err)
	}
	for _, ds := range []Dataset{attached, rest, held, Subset(Slice(rest, 1, 5), []int{3, 3, 0}), Slice(&Embeddings{Vectors: x, Targets: x}, 2, 6)} {
		for b, err := range (Loader{Data: ds, BatchSize: 3, Shuffle: true}).Epoch(t.Context(), 0, 0) {
			if err != nil || !slices.Equal(b.Targets.Data(), b.X.Data()) {
				t.Fatalf("samples %v have targets %v: %v", b.X, b.Targets, err)
			}
			b.Targets.Set(-1, 0, 0) // as a Transform may
		}
	}

	prints := map[string]bool{}
	for _, targets := range []*tensor.Tensor{nil, x, x.Reshape(8), x.Scale(2)} {
		sum, _ := Fingerprint(Embeddings{Vectors: x, Targets: targets})
		prints[sum] = true
	}
	if len(prints) != 4 {
		t.Errorf("four kinds of targets have %d fingerprints", len(prints))
	}

	for want, targets := range map[string]*tensor.Tensor{
		"are nil": nil, "shape []": tensor.New(), "shape [7 2]": tensor.New(7, 2), "shape [8 0]": tensor.New(8, 0),
		"sample 0 holds NaN": tensor.Full(float32(math.NaN()), 8),
	} {
		_, err := WithTargets(plain, targets)
		must.Fail(t, err, want)
	}
}

func TestNilIsEmpty(t *testing.T) {
	for _, ds := range []Dataset{nil, (*Embeddings)(nil), Subset(nil, nil), Slice((*Embeddings)(nil), 0, 0)} {
		_, _, split := Split(ds, 0.5, 1)
		_, _, held := HoldOut(ds, 0.5, 1)
		_, sum := Fingerprint(ds)
		_, attached := WithTargets(ds, tensor.New(1))
		for _, err := range []error{split, held, sum, attached, CheckLabels(ds)} {
			must.Fail(t, err, "empty")
		}
		if len(Labels(ds)) > 0 || BackboneOf(ds) != nil || (Loader{Data: ds, BatchSize: 1}).Len() > 0 {
			t.Errorf("%#v is not empty", ds)
		}
	}
	_, err := OpenFS(t.Context(), nil, Options{})
	must.Fail(t, err, "nil")
}
