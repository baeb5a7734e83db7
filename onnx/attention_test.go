package onnx

import (
	"fmt"
	"slices"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
)

func TestAttentionFreezesAndExports(t *testing.T) {
	var cases []exportCase
	add := func(net layers.Module, shape ...int) {
		m := must(infer.Freeze(net, infer.Info{Shape: shape}))(t)
		c := exportCase{fmt.Sprint("attention-", len(cases)), m, randomInputs(m, 5)}
		want := net.Forward(autograd.NewTape().Input(c.in[0]), false).Tensor()
		agree(t, run(t, m, c.in...), want)
		agree(t, run(t, must(LoadBytes(exported(t, m)))(t), c.in...), want)
		cases = append(cases, c)
	}
	for _, relu := range []bool{false, true} {
		opts := models.AttentionOptions{First: layers.SpatialAttention{ReLU: relu}, Second: layers.ChannelAttention{ReLU: relu}, Dropout: 0.5}
		add(models.AttentionCNN(newRand(), 3, 9, 12, 4, opts), 3, 9, 12)
	}
	add(layers.UnitLength{}, 3, 5) // reshaped to an image and back

	t.Run("ONNX Runtime", func(t *testing.T) {
		environment(t, "QUERN_ORT_PYTHON")
		compareWithONNXRuntime(t, slices.Values(cases))
	})
}
