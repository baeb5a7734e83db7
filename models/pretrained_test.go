package models_test

import (
	"path/filepath"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/vision"
)

// Yerlan Idelbayev's CIFAR-10 ResNets classify as many images rightly as they do in PyTorch.
func TestPretrained(t *testing.T) {
	root := setting(t, "QUERN_DATA")
	sample := filepath.Join(root, "cifar-10", "sample_batch.bin")
	whole := filepath.Join(root, "cifar-10", "test-png.zip")

	for _, c := range []struct {
		model, set, path string
		want, slack      int
	}{
		{"resnet20", "sample", sample, 181, 0},
		{"resnet56", "sample", sample, 187, 0},
		{"resnet20", "whole", whole, 9173, 2},
		{"resnet56", "whole", whole, 9339, 2},
	} {
		t.Run(c.set+"/"+c.model, func(t *testing.T) {
			net := build(t, c.model+"a", 3, 32, 32, 10)
			if err := layers.LoadState(net, load(t, filepath.Join(root, "pretrained", "cifar10-"+c.model+".safetensors"))); err != nil {
				t.Fatal(err)
			}
			got := countCorrect(t, net, c.path)
			t.Logf("%d correct", got)
			if got < c.want-c.slack || got > c.want+c.slack {
				t.Errorf("want %d ± %d", c.want, c.slack)
			}
		})
	}
}

func countCorrect(t *testing.T, net layers.Module, path string) (correct int) {
	sets, err := data.OpenTest(t.Context(), path, data.Options{Preprocess: &vision.Preprocess{
		Channels: 3, Height: 32, Width: 32, Mean: []float32{0.485, 0.456, 0.406}, Std: []float32{0.229, 0.224, 0.225},
	}})
	if err != nil {
		t.Fatal(err)
	}
	loader, tape := data.Loader{Data: sets.Test, BatchSize: 20}, autograd.NewTape()
	tape.NoGrad = true
	for batch, err := range loader.Epoch(t.Context(), 0, 0) {
		if err != nil {
			t.Fatal(err)
		}
		tape.Reset()
		for i, class := range net.Forward(tape.Input(batch.X), false).Tensor().ArgMax(1) {
			if class == batch.Labels[i] {
				correct++
			}
		}
	}
	return correct
}
