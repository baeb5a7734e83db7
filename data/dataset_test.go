package data

import (
	"errors"
	"slices"
	"testing"

	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/vision"
)

// counting returns samples whose values count up from 1, with labels i%3.
func counting(t testing.TB, shape ...int) (Dataset, *tensor.Tensor) {
	x, labels := tensor.New(shape...), make([]int, shape[0])
	for i, values := 0, x.Data(); i < len(values); i++ {
		values[i] = float32(i + 1)
	}
	for i := range labels {
		labels[i] = i % 3
	}
	ds, err := FromTensor(x, labels, nil)
	must.Succeed(t, err)
	return ds, x
}

func TestSplit(t *testing.T) {
	labels := slices.Concat(slices.Repeat([]int{0}, 50), slices.Repeat([]int{1}, 10), []int{2})
	ds, err := FromTensor(tensor.New(len(labels), 1), labels, nil)
	must.Succeed(t, err)
	heldBy := func(seed uint64) []int {
		rest, held, err := Split(ds, 0.2, seed)
		must.Succeed(t, err)
		if got := census(rest) + "|" + census(held); got != "0:40 1:8 2:1|0:10 1:2" {
			t.Errorf("got %s", got)
		}
		all := slices.Concat(rest.(*subset).indices, held.(*subset).indices)
		if slices.Sort(all); len(slices.Compact(all)) != ds.Len() {
			t.Error("the parts overlap")
		}
		return held.(*subset).indices
	}
	if first := heldBy(1); !slices.Equal(first, heldBy(1)) || slices.Equal(first, heldBy(2)) {
		t.Error("the split does not follow the seed")
	}
	_, _, err = Split(ds, 1, 0)
	must.Fail(t, err, "between 0 and 1")
}

func TestFingerprint(t *testing.T) {
	seen := make(map[string]bool)
	add := func(ds Dataset, err error) {
		t.Helper()
		must.Succeed(t, err)
		if seen[fingerprint(t, ds)] {
			t.Error("different data has the same fingerprint")
		}
		seen[fingerprint(t, ds)] = true
	}
	ds, x := counting(t, 2, 4)
	add(ds, nil)
	add(Subset(ds, []int{1, 0}), nil)
	add(FromTensor(x, []int{1, 0}, nil))
	add(FromTensor(x, []int{0, 1}, []string{"a", "b"}))
	add(FromTensor(x.Reshape(2, 2, 2), []int{0, 1}, nil))
	add(FromTensor(tensor.New(2, 4), []int{0, 1}, nil))

	// Swapping two images leaves labels and normalisation as they were.
	f := pictures("train/a", "train/b", "test/a")
	add(open(t, f.write(t), Options{}).Train, nil)
	f["train/a/0.png"], f["train/a/1.png"] = f["train/a/1.png"], f["train/a/0.png"]
	add(open(t, f.write(t), Options{}).Train, nil)
}

func TestFromTensorRefusals(t *testing.T) {
	_, err := FromTensor(tensor.New(3), nil, nil)
	must.Fail(t, err, "shape [3]")
	_, err = FromTensor(tensor.New(3, 1), []int{0}, nil)
	must.Fail(t, err, "3 samples but 1 labels")
	_, err = FromTensor(tensor.New(2, 1), []int{1, 2}, []string{"a", "b"})
	must.Fail(t, err, "sample 1 has label 2")
}

func TestSliceAndLabels(t *testing.T) {
	e := Embeddings{Vectors: tensor.From([]float32{0, 1, 2, 3, 4, 5, 6, 7}, 2, 4).Permute(1, 0), Labels: []int{0, 1, 1, 2}, Classes: []string{"a", "b"}}
	part := Slice(e, 1, 3)
	if must.Succeed(t, CheckLabels(part)); !slices.Equal(Labels(part), []int{1, 1}) || !slices.Equal(read(t, part, 1), []float32{2, 6}) {
		t.Errorf("the labels are %v, and the last row is %v", Labels(part), read(t, part, 1))
	}
	must.Fail(t, CheckLabels(e), "sample 3 has the label 2")
	must.Fail(t, CheckLabels(Embeddings{Vectors: e.Vectors}), "sample 0 has no label")
	must.Fail(t, CheckLabels(Embeddings{}), "empty")
	must.Fail(t, CheckLabels(nil), "empty")
}

func TestInfoCheck(t *testing.T) {
	info := Info{Shape: []int{1, 2, 2}, Classes: []string{"a", "b"}, Preprocess: &vision.Preprocess{Channels: 1, Height: 2, Width: 2}}
	must.Succeed(t, errors.Join(info.Check(info), info.Check(Info{}), Info{}.Check(info)))
	must.Fail(t, info.Check(Info{Shape: []int{4}}), "shape [4]")
	must.Fail(t, info.Check(Info{Classes: []string{"b", "a"}}), "the model's Classes")
	must.Fail(t, info.Check(Info{Preprocess: &vision.Preprocess{Channels: 1, Height: 2, Width: 2, Fit: vision.Pad}}), "its Preprocess")
}
