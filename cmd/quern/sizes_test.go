package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/quern/quern/internal/simd/simdtest"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

// runAlike runs some models on noise of one shape, and checks that they give the same, in the wanted shape.
func runAlike(t *testing.T, shape, want []int, models ...string) {
	t.Helper()
	check(tensorio.SaveNPY("x.npy", tensor.Randn(newRand(), shape...)))
	var first []float32
	for _, model := range models {
		quern(t, "run "+model+" --input x.npy --output y.npy")
		y := must(tensorio.LoadNPY("y.npy"))
		if first == nil {
			first = y.Data()
		}
		if !slices.Equal(y.Shape(), want) || simdtest.Compare(y.Data(), first, 1e-5) != nil {
			t.Errorf("%s gives %v for shape %v, want %v of shape %v", model, y, shape, first, want)
		}
	}
}

func TestTrainedModelRunsAtOtherSizes(t *testing.T) {
	workspace(t)
	quern(t, "train rgb --epochs 1 --out m.quern")
	quern(t, "convert m.quern m.onnx")
	wantText(t, quern(t, "info m.onnx").stdout, "N×3×8×8", "sizes       open")
	runAlike(t, []int{2, 3, 21, 34}, []int{2, 3}, "m.quern", "m.onnx")

	quern(t, "train rgb --model cnn --epochs 1 --out flat.quern")
	refuses(t, "run flat.quern --input x.npy --output y.npy", "reshape: shape [2 ")
}

func TestFilesWithOpenSizesNeedNoFlags(t *testing.T) {
	data := os.Getenv("QUERN_DATA")
	if data == "" {
		t.Skip("QUERN_DATA is not set")
	}
	for name, want := range map[string][]int{"ch_ppocr_mobile_v2.0_cls_infer.onnx": {2, 2}, "yunet_n_dynamic.onnx": {2, 96, 1}} {
		file := read(filepath.Join(data, "onnx", name))
		t.Run(name, func(t *testing.T) {
			workspace(t)
			write("m.onnx", string(file))
			quern(t, "convert m.onnx m.quern")
			quern(t, "convert m.quern back.onnx")
			for _, model := range []string{"m.onnx", "m.quern", "back.onnx"} {
				wantText(t, quern(t, "info "+model).stdout, "N×3×?×?")
				refuses(t, "convert "+model+" sized.quern --mean 0 --std 1", "--size")
				quern(t, "convert "+model+" sized.quern --mean 0 --std 1 --size 64")
				wantText(t, quern(t, "info sized.quern").stdout, "N×3×64×64")
			}
			runAlike(t, []int{2, 3, 64, 96}, want, "m.onnx", "m.quern", "back.onnx")
		})
	}
}
